import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { z } from "zod";
import { FatalError, UsageError } from "../../core/errors.js";
import { unreadable } from "../../data/text.js";
import { DownloadError, download } from "../../system/download.js";
import { cacheFolder } from "../../system/paths.js";
import type { DomainName } from "./domains.js";

const COMMIT = "a2c024725189473d2d7cea3a5cfdbcc67478e41f";
const REPOSITORY = "https://raw.githubusercontent.com/sierra-research/tau2-bench";

const CHECKSUMS = {
  airline: {
    "db.json": "1af9fea6e03ca7ca15a22bb3fcaf3e351393e3fc9070b6777947da8996f7531b",
    "policy.md": "10dc0525421521208be39cee235bba84a16e2bcba9899eb93d92cd81d2f62fc4",
    "split_tasks.json": "b22ced4d9a9850ac9aea31c53bdcb6d6009058140bd9acc7db37c1d36222ba8b",
    "tasks.json": "ccd8ba737b4cc371415af70151187788f728d6108d0916e73bb4317b40542052",
  },
  retail: {
    "db.json": "413a65160adbdb5fde0ffc0015c49b6d70250b10c18128de169b597af7766765",
    "policy.md": "2c9652afbce57d6e087768d37cda64d31c53d50b3e3225cfdb791bac66466467",
    "split_tasks.json": "ed0580ec52575b63fbf76568af42490da6ee7783ecb4aa81af46961291358f20",
    "tasks.json": "8e03ebce7901bd6218e7a7dc3105faa9324091a68058f7fe61c65262868812e8",
  },
};

type FileName = keyof (typeof CHECKSUMS)[DomainName];

export interface DomainFiles {
  /** The SHA-256 of the database and of the policy. It is known before anything is downloaded. */
  version: string[];
  /** Where a file is, once it is there. */
  path(name: FileName): Promise<string>;
}

/** The files in the user's folder, else those of the pinned commit, each downloaded when it is first needed. */
export function domainFiles(domain: DomainName, data: string | undefined): DomainFiles {
  const shaping: FileName[] = ["db.json", "policy.md"];
  if (data === undefined) {
    return { version: shaping.map((name) => CHECKSUMS[domain][name]), path: (name) => pinnedFile(domain, name) };
  }
  const folder = findFolder(domain, data);
  return { version: shaping.map((name) => sha256(join(folder, name))), path: async (name) => join(folder, name) };
}

function findFolder(domain: DomainName, data: string): string {
  const places = [domain, join("domains", domain), join("data", "tau2", "domains", domain), "."];
  const found = places.map((place) => resolve(data, place)).find((folder) => existsSync(join(folder, "db.json")));
  if (found) return found;
  throw new UsageError(
    `There is no tau2 ${domain} data in ${resolve(data)}. Name a checkout of tau2-bench, or a folder with ${Object.keys(CHECKSUMS[domain]).join(", ")}.`,
  );
}

async function pinnedFile(domain: DomainName, name: FileName): Promise<string> {
  const path = join(cacheFolder(), "tau2", COMMIT, domain, name);
  const checksum = CHECKSUMS[domain][name];
  if (existsSync(path) && sha256(path) === checksum) return path;
  const repository = (process.env.ROLLGYM_TAU2_URL || REPOSITORY).replace(/\/+$/, "");
  if (!URL.canParse(repository)) throw new UsageError(`ROLLGYM_TAU2_URL is not a URL: ${repository}`);
  const url = `${repository}/${COMMIT}/data/tau2/domains/${domain}/${name}`;
  try {
    await download({ url, path, sha256: checksum, label: `tau2's ${domain}/${name}` });
  } catch (error) {
    if (!(error instanceof DownloadError)) throw error;
    throw new FatalError(`${error.message} To use a copy of your own, pass --set data=<folder>.`);
  }
  return path;
}

function sha256(path: string): string {
  try {
    return createHash("sha256").update(readFileSync(path)).digest("hex");
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Checks what was read from a file, and names the first place where it is not what it should be. */
export function checked<Value>(schema: z.ZodType<Value>, value: unknown, path: string, kind: string): Value {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const place = issue?.path.length ? `At ${issue.path.map((step) => String(step).trim()).join(".")}: ` : "";
  throw new UsageError(`${path} is not ${kind}. ${place}${issue?.message}.`);
}
