import { printable } from "./progress.js";

export interface TableOptions {
  /** The columns, counted from 0, to align to the right. */
  right?: readonly number[];
  indent?: string;
}

/** Lines up rows of text for a terminal. A cell is kept to one line, and can't steer the terminal. */
export function table(rows: readonly (readonly (string | number)[])[], options: TableOptions = {}): string {
  const { right = [], indent = "" } = options;
  const cells = rows.map((row) => row.map((cell) => printable(String(cell)).replace(/[\n\t]+/g, " ")));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
  }
  const padded = (cell: string, column: number): string => {
    const gap = " ".repeat((widths[column] ?? 0) - widthOf(cell));
    return right.includes(column) ? gap + cell : cell + gap;
  };
  return cells.map((row) => (indent + row.map(padded).join("  ")).trimEnd()).join("\n");
}

const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}]/gu;

const widthOf = (text: string): number => [...text.replace(/\p{M}/gu, "")].length + (text.match(WIDE)?.length ?? 0);
