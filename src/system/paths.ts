import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** Where runs, data set versions and the reply cache live. */
export const homeFolder = (): string => resolve(process.env.ROLLGYM_HOME || ".rollgym");

/** Where downloads and Python environments live. Everything in it can be made again. */
export function cacheFolder(): string {
  const { ROLLGYM_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (ROLLGYM_CACHE) return resolve(ROLLGYM_CACHE);
  if (XDG_CACHE_HOME) return join(XDG_CACHE_HOME, "rollgym");
  if (process.platform === "win32" && LOCALAPPDATA) return join(LOCALAPPDATA, "rollgym");
  return join(homedir(), process.platform === "darwin" ? "Library/Caches" : ".cache", "rollgym");
}

/** The folder that holds the running copy's `package.json`. */
export const packageFolder = fileURLToPath(new URL("../..", import.meta.url));

export const packageVersion = (): string =>
  JSON.parse(readFileSync(join(packageFolder, "package.json"), "utf8")).version;
