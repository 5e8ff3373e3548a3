import { basename } from "node:path";
import { HUB_DATA } from "./hub-split.js";
import { DATA_FILE, readRows } from "./rows.js";
import { findVersion, rowsFile, type StoredVersion } from "./versions.js";

/** A name to store a source under: its file's, or its repository's and split's. */
export function defaultName(source: string, split?: string): string {
  const [, repo, , , named = split] = (DATA_FILE.test(source) ? null : HUB_DATA.exec(source)) ?? [];
  const stem = repo ? [basename(repo), named].filter(Boolean).join("-") : basename(source).replace(DATA_FILE, "");
  return (
    stem
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .replace(/[^\w.-]+/g, "-")
      .replace(/^\W+|\W+$/g, "") || "data"
  );
}

/** A stored version with its first rows, and the file that holds them all. */
export async function showVersion(
  reference: string,
  count: number,
): Promise<StoredVersion & { file: string; rows: unknown[] }> {
  const version = findVersion(reference);
  const file = rowsFile(version);
  const rows: unknown[] = [];
  for await (const { row } of readRows(file)) {
    if (rows.length >= count) break;
    rows.push(row);
  }
  return { ...version, file, rows };
}
