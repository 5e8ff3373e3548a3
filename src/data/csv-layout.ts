import { parse } from "csv-parse/sync";

export interface Layout {
  delimiter: string;
  /** How many records, blank ones included, stand above the header. */
  skip: number;
  /** The header has spaces around its delimiters, so the rows' spaces are padding too. */
  padded: boolean;
}

export const CSV_OPTIONS = { relax_column_count: true, relax_quotes: true, record_delimiter: "\n" } as const;

export const isFilled = (cell: string | undefined): boolean => cell !== undefined && cell.trim() !== "";

/** Works out the delimiter and the header's place from the start of a file. On a tie the earlier delimiter wins. */
export function detectLayout(sample: string, delimiters: string[]): Layout {
  const guesses = delimiters.map((delimiter) => {
    const records = sampleRecords(sample, delimiter);
    const skip = headerIndex(records);
    const [header = [], ...rows] = records.slice(skip).filter((record) => record.some(isFilled));
    const fitting = rows.filter((row) => row.length === header.length).length;
    const padded = header.length > 1 && header.slice(1).every((name) => name.startsWith(" "));
    // Any delimiter reads any file as one column, so that reading counts least. A skipped title counts against one.
    const score = header.length > 1 ? fitting + 1 - 0.01 * skip + 0.001 * header.length : 0;
    return { delimiter, skip, padded, score };
  });
  return guesses.reduce((best, guess) => (guess.score > best.score ? guess : best));
}

function sampleRecords(sample: string, delimiter: string): string[][] {
  // The sample may end inside a quoted cell, which costs only that record.
  return parse(sample, { ...CSV_OPTIONS, delimiter, to: 60, skip_records_with_error: true });
}

/** The first record that names every column in common use. What stands above it must look like a title. */
function headerIndex(records: string[][]): number {
  const filled = (record: string[]) => record.filter(isFilled).length;
  const written = records.filter((record) => filled(record) > 0);
  const first = Math.max(0, records.indexOf(written[0] ?? []));
  const wide = written.filter((record) => filled(record) > 1);
  const longest = wide.reduce<string[]>((a, b) => (b.length > a.length ? b : a), []);
  const used = [...longest.keys()].filter((at) => wide.filter((row) => isFilled(row[at])).length > wide.length / 2);
  // A data frame's index has no name, so the first column may lack one.
  const found = records.findIndex(
    (record) => filled(record) > 1 && used.every((at) => at === 0 || isFilled(record[at])),
  );
  const header = records[found];
  if (!header || wide.length < 2) return first;

  const above = records.slice(first, found);
  const below = records.slice(found).filter((record) => filled(record) > 0);
  const isTable = below.filter((record) => record.length > 1).length > below.length * 0.6;
  const isSetApart = above.length > 0 && filled(above.at(-1) ?? []) === 0;
  const isTitle = (record: string[]) => filled(record) <= header.length / 2 || /^#|:$/.test(record[0] ?? "");
  // A sentence is a row of a file whose commas were not quoted, and no column's name.
  const readsAsNames = header.every((name) => name.length <= 80 && !/[.!]$/.test(name) && !/^[\d.,-]+$/.test(name));
  return isTable && readsAsNames && (isSetApart || above.every(isTitle)) ? found : first;
}
