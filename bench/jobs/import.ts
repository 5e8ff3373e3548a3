import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { basePython } from "../../src/system/python-interpreter.js";
import { unpackMaildir } from "../enron.js";
import { type Job, roundsAt } from "../job.js";
import { CLI, figureOf, inTurn, measure, pythonScript } from "../measure.js";

/** Adds copies under other addresses and ids, so that none of them is a repeat that could be skipped. */
function multiply(maildir: string, times: number): number {
  const names = readdirSync(maildir, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => statSync(join(maildir, name)).isFile());
  for (let copy = 1; copy < times; copy++) {
    for (const name of files) {
      const path = join(maildir, `copy-${copy}`, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, readFileSync(join(maildir, name), "latin1").replace(/@(?=\w)/g, `@c${copy}`), "latin1");
    }
  }
  return files.length * times;
}

export const importJob: Job = async ({ folder, scale }) => {
  const maildir = await unpackMaildir(folder);
  const messages = multiply(maildir, scale);
  const db = join(folder, "mail.db");
  const load = (command: string[]) => async () => {
    rmSync(db, { force: true });
    const measured = await measure(command, folder);
    assert.equal(JSON.parse(measured.stdout).imported, messages, "Every message is stored.");
    return measured;
  };
  const rollgym = load([process.execPath, CLI, "mail", "import", maildir, "--db", db, "--json"]);
  const plain = load([(await basePython()).path, pythonScript("plain_loader"), maildir, db]);
  const [ours = [], theirs] = await inTurn(roundsAt(scale), scale === 1 ? [rollgym, plain] : [rollgym]);
  return (["seconds", "cpuSeconds", "megabytes"] as const).map((each) => figureOf(each, ours, "Python loader", theirs));
};
