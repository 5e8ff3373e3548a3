import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, it } from "vitest";

const DATA = fileURLToPath(new URL("../../../shared/data", import.meta.url));

export const hasShared = existsSync(DATA);

/** A path under ../shared/data. */
export const shared = (...parts: string[]) => join(DATA, ...parts);

/** A suite on real data that is not ours to commit. It skips where that is absent, and says so. */
export function describeShared(name: string, body: () => void) {
  if (hasShared) describe(name, body);
  else it(name, (test) => test.skip("needs the real data in ../shared/data, which is absent"));
}
