import { createHash } from "node:crypto";
import { createReadStream, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, relative, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../core/errors.js";
import type { DataSource } from "../core/example.js";
import { HUB_DATA, hubSplit } from "./hub-split.js";
import { placeOf } from "./row.js";
import { DATA_FILE, readRows } from "./rows.js";
import { usualSplit } from "./split-names.js";
import { unreadable } from "./text.js";
import { findVersion, rowsFile, VERSION_NAME, versionName } from "./versions.js";

/** One file of a source, or its rows in code. */
export interface Part {
  rows(): AsyncIterable<{ row: unknown; line: number; textCells?: boolean }>;
  place(line: number): string;
}

export interface Located {
  name: string;
  parts: Part[];
  /** The split that the rows are known to belong to. */
  split?: string;
  /** Changes when the files do. */
  stamp(): string;
}

/** Finds what a source names: rows in code, a file, a stored version or a data set on the hub. */
export async function locate(source: DataSource, options: { split: string; folder: string }): Promise<Located> {
  const { split, folder } = options;
  if (typeof source !== "string") return inCode(source, split);
  const path = resolve(folder, source.replace(/^~(?=[\\/])/, homedir()));
  if (existsSync(path)) return inFiles(isAbsolute(source) ? shownPath(path) : source, [path]);
  if (source.startsWith("wandb-artifact:")) {
    const { name, files } = await (await import("./wandb-artifact.js")).fetchArtifact(source);
    return inFiles(name, files);
  }
  if (VERSION_NAME.test(source)) return stored(source, split);
  if (/^https?:\/\//.test(source)) {
    throw new UsageError(`${source} is an address. Download the file, or name a data set on the hub as hf/owner/name.`);
  }
  if (!isHubName(source, folder)) return inFiles(source, [path]);
  const { name, files } = await hubSplit(source, split);
  return { ...inFiles(name, files), split: usualSplit(name.split(":").at(-1) ?? "") };
}

/** A mistyped path must not be sent to the hub, so a name without `hf/` may not look like one. */
export function isHubName(source: string, folder: string): boolean {
  const mayBePath =
    /\.(txt|xlsx?|md|zip)$/i.test(source) ||
    DATA_FILE.test(source) ||
    existsSync(resolve(folder, source.split("/")[0] ?? ""));
  return source.startsWith("hf/") ? !existsSync(resolve(folder, source)) : HUB_DATA.test(source) && !mayBePath;
}

/** The shorter way to name a file from the current folder. */
export function shownPath(path: string): string {
  const short = relative("", resolve(path));
  return short && !short.startsWith("..") ? short : path;
}

function inFiles(name: string, paths: string[]): Located {
  return {
    name,
    parts: paths.map(shownPath).map((path) => ({ rows: () => readRows(path), place: (line) => placeOf(path, line) })),
    stamp: () => paths.map((path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs).join(),
  };
}

async function stored(reference: string, split: string): Promise<Located> {
  const version = findVersion(reference);
  const [name, path] = [versionName(version), rowsFile(version)];
  if (split === "train" && version.split === "test") {
    throw new UsageError(`${name} holds test examples. Training on them would make the test scores meaningless.`);
  }
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  if (hash.digest("hex") !== version.sha256) {
    throw new UsageError(`${path} was changed after it was stored. Restore it, and add changed rows as a new version.`);
  }
  async function* rows() {
    for await (const entry of readRows(path)) yield { ...entry, textCells: version.textCells };
  }
  return { ...inFiles(name, [path]), split: version.split, parts: [{ rows, place: (row) => `${name}, row ${row}` }] };
}

function inCode(source: Exclude<DataSource, string>, split: string): Located {
  async function* rows() {
    const items = typeof source === "function" ? await source() : source;
    if (typeof items !== "object" || !items || !(Symbol.iterator in items || Symbol.asyncIterator in items)) {
      throw new UsageError(`The ${split} data must be a path, a list of rows, or a function that gives rows.`);
    }
    let line = 0;
    for await (const row of items) yield { row, line: ++line };
  }
  const name = `the task's ${split} rows`;
  return { name, parts: [{ rows, place: (row) => `The ${split} data, row ${row}` }], stamp: () => "" };
}
