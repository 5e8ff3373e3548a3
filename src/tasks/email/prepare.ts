import { FatalError } from "../../core/errors.js";
import { type HubRepo, hubFile, listHubFiles } from "../../data/hub.js";
import { readRows } from "../../data/rows.js";
import { writeFileAtomic } from "../../system/files.js";
import { type ImportResult, importMail } from "./import/import.js";
import { preparedQuestions } from "./paths.js";
import { absentMail, questionSchema } from "./question.js";
import { type MailStore, openMailStore } from "./store/store.js";

export interface PrepareOptions {
  db: string;
  artEFilters?: boolean;
  mailRevision?: string;
  questionsRevision?: string;
}

export interface Prepared extends ImportResult {
  db: string;
  questions: Record<string, { path: string; count: number; unanswerable: number }>;
}

/** Fetches ART-E's mail and questions from the hub. Run again, it downloads and imports only what is missing. */
export async function prepareEnron({
  db,
  artEFilters,
  mailRevision,
  questionsRevision,
}: PrepareOptions): Promise<Prepared> {
  const questionRepo: HubRepo = {
    repo: "corbt/enron_emails_sample_questions",
    kind: "dataset",
    revision: questionsRevision,
  };
  // The small files come first, so that a fault in them shows before the long download.
  const splits = { train: await splitFiles(questionRepo, "train"), test: await splitFiles(questionRepo, "test") };
  const mail = await splitFiles({ repo: "corbt/enron-emails", kind: "dataset", revision: mailRevision }, "train");
  const prepared: Prepared = { db, ...(await importMail(mail, { db, artEFilters })), questions: {} };
  const store = openMailStore(db);
  try {
    for (const [split, files] of Object.entries(splits)) {
      prepared.questions[split] = await saveQuestions(files, preparedQuestions(db, split), store);
    }
  } finally {
    store.close();
  }
  return prepared;
}

async function splitFiles(repo: HubRepo, split: string): Promise<string[]> {
  const { paths } = await listHubFiles(repo);
  const shards = paths.filter((path) => new RegExp(`(^|/)${split}[^/]*\\.parquet$`).test(path)).sort();
  if (shards.length === 0) throw new FatalError(`${repo.repo} has no parquet files for the split "${split}".`);
  const files: string[] = [];
  for (const path of shards) files.push((await hubFile({ ...repo, path })) ?? path);
  return files;
}

/** Questions whose mail is not in the store are counted and left out. */
async function saveQuestions(files: string[], path: string, store: MailStore) {
  const lines: string[] = [];
  let unanswerable = 0;
  for (const file of files) {
    for await (const { row } of readRows(file)) {
      const { data } = questionSchema.safeParse(row);
      if (data && absentMail(store, data) === undefined) lines.push(`${JSON.stringify(row)}\n`);
      else unanswerable++;
    }
  }
  writeFileAtomic(path, lines.join(""));
  return { path, count: lines.length, unanswerable };
}
