/**
 * A table as CSV that a spreadsheet opens safely. The columns default to every key, in the order first seen.
 * Text that is not ASCII brings a byte-order mark, without which Excel misreads it.
 */
export function toCsv(rows: readonly object[], columns?: readonly string[]): string {
  const names = columns ?? [...new Set(rows.flatMap((row) => Object.keys(row)))];
  const lines = rows.map((row) => {
    const cells = new Map(Object.entries(row));
    return csvLine(names.map((name) => cells.get(name)));
  });
  const text = csvLine(names) + lines.join("");
  return /\P{ASCII}/u.test(text) ? `\uFEFF${text}` : text;
}

/** One line of `toCsv`, for a table too long to hold. */
export const csvLine = (values: readonly unknown[]): string => `${values.map(cellOf).join(",")}\r\n`;

function cellOf(value: unknown): string {
  if (value === undefined || value === null || Number.isNaN(value)) return "";
  if (typeof value === "number") return String(value);
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  // A spreadsheet runs a cell that starts like a formula, even a quoted one. An apostrophe keeps it text.
  const isFormula = /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  const safe = isFormula ? `'${text}` : text;
  return /[",;\t\r\n]|^\s|\s$/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}
