import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { UsageError } from "../src/core/errors.js";
import { packageFolder } from "../src/system/paths.js";
import { measure } from "./measure.js";

/** A file of the Enron sample, which is real people's mail and so is not in this repository. */
export function enronFile(name: string): string {
  const path = resolve(process.env.ENRON_FOLDER ?? join(packageFolder, "../shared/data/enron"), name);
  if (existsSync(path)) return path;
  throw new UsageError(`${path} is missing. Set ENRON_FOLDER to a folder with maildir.tar.xz and questions/.`);
}

export async function unpackMaildir(folder: string): Promise<string> {
  await measure(["tar", "xf", enronFile("maildir.tar.xz")], folder);
  return join(folder, "maildir");
}
