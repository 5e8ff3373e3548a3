import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { UsageError } from "../../core/errors.js";
import type { DataSource } from "../../core/example.js";
import { openDataset } from "../../data/dataset.js";
import { DATA_FILE } from "../../data/rows.js";
import type { Settings } from "./options.js";
import { type Question, questionSchema, sourceOf } from "./question.js";
import { splitBySource } from "./split-by-source.js";

const SPLITS = ["train", "val", "test"] as const;

/** A path in an option is relative to the current folder, and not to the task's file. */
const located = (source: DataSource): DataSource =>
  typeof source === "string" && (DATA_FILE.test(source) || existsSync(source)) ? resolve(source) : source;

export function questionSplits(settings: Settings): Record<string, DataSource> {
  const { questions, testShare: share, splitSeed: seed } = settings;
  const given = SPLITS.flatMap((split) => (settings[split] ? [[split, located(settings[split])] as const] : []));
  if (!questions) {
    if (given.length > 0) return Object.fromEntries(given);
    throw new UsageError(
      "The corpus task has no questions. Give --set questions=<file>, or train=<file> and test=<file>. " +
        "`rollgym data generate` writes them from the documents.",
    );
  }
  if (given[0]) throw new UsageError(`Give either \`questions\`, which is split for you, or \`${given[0][0]}\`.`);

  const read = async () => {
    const dataset = await openDataset(located(questions), { split: "train", schema: questionSchema, folder: "." });
    const rows: Question[] = [];
    for await (const { id, row } of dataset.examples()) rows.push({ id, ...(row as Question) } as Question);
    const split = splitBySource(rows, sourceOf, { share, seed });
    if (split.test.length > 0) return split;
    throw new UsageError(
      `${dataset.source}: every question has the same source, so none can be held out. To evaluate on all, give it as \`test\`.`,
    );
  };
  let reading: ReturnType<typeof read> | undefined;
  const side = (name: "train" | "test") => async () => {
    reading ??= read();
    return (await reading)[name];
  };
  return { train: side("train"), test: side("test") };
}
