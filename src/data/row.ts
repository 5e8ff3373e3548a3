import { UsageError } from "../core/errors.js";

export interface Row {
  row: Record<string, unknown>;
  /** The line on which the row starts. In a parquet file, the row's number. */
  line: number;
  /** The row comes from CSV, so every value is text and an empty one may mean "none". */
  textCells?: boolean;
}

export const MAX_ROW_CHARS = 32 * 2 ** 20;

export const rowTooLong = (path: string, line: number): UsageError =>
  new UsageError(
    `${path}, line ${line}: the row is over the limit of 32 MB. Look for an unclosed quote or bracket, ` +
      "or save the data with one row a line.",
  );

/** Where a row is, for the start of a message. */
export const placeOf = (path: string, line: number): string =>
  `${path}, ${/\.parquet$/i.test(path) ? "row" : "line"} ${line}`;

/** A column's name without what people vary: "Reference Answer" and "reference_answer" give the same. */
export const foldName = (name: string): string =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_\u200b-]+/g, "");
