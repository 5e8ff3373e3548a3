import { basename } from "node:path";
import { DATA_FILE } from "./rows.js";

/** Our name for each usual split, and then the others that it goes by. */
export const SPLIT_WORDS = [
  ["train", "training"],
  ["val", "validation", "valid", "dev"],
  ["test", "testing", "eval", "evaluation"],
];

export const usualSplit = (word: string): string | undefined =>
  SPLIT_WORDS.find((words) => words.includes(word.toLowerCase()))?.[0];

/** The last word of a data file's name, as "test" is in `orders_test.jsonl`. */
export const lastWordOf = (path: string): string =>
  basename(path)
    .replace(DATA_FILE, "")
    .split(/[_. -]/)
    .at(-1) ?? "";
