import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { listAudits } from "../../src/diagnose/audit/audit.js";
import { compare, evaluate, loadRun } from "../../src/index.js";
import { findCheckpoint } from "../../src/runs/checkpoints.js";
import { replying, simpleTask } from "../core/support.js";
import { cliJson } from "../support/cli.js";
import { freshHome, tempFolder } from "../support/folders.js";

// The samples were written by the release that introduced each format, and are never made again. Only the checkpoints'
// weights were left out.

const [EVAL, TRAIN] = ["49266b", "1f5839"];

function homeWith(sample: string) {
  const home = freshHome();
  cpSync(new URL(`../fixtures/formats/${sample}`, import.meta.url), home, { recursive: true });
  return home;
}

it("opens runs of format 1", async () => {
  homeWith("v1");
  const run = loadRun(EVAL);
  expect(run.summary()).toMatchObject({ examples: 3, rollouts: 6, scores: { correct: { mean: 2 / 3, missing: 0 } } });
  const { example, members } = [...run.groups()].find((group) => group.example.id === "008");
  expect(example.row.answer).toBe("lost");
  expect(members[1].rollout.messages.map(({ role, content }) => `${role} ${content}`)).toEqual([
    "user Where is A8?",
    "assistant ",
    "tool sent",
    "assistant sent",
  ]);

  const trained = loadRun(TRAIN);
  expect(trained.passes()).toEqual(["val/0/0", "train/1/0", "val/1/0", "test/base", "test/trained"]);
  expect(trained.events().map(({ type }) => type)).toEqual([
    "validation",
    "checkpoint",
    "step",
    "validation",
    "checkpoint",
  ]);
  expect([...trained.groups("train/1/0")].map((group) => group.members.length)).toEqual([2]);
  expect((await compare({ runs: [EVAL, TRAIN], config: "none" })).rows).toHaveLength(3);
});

it("opens checkpoints, data sets, audits and mail stores of format 1", async () => {
  const home = homeWith("v1");
  expect(findCheckpoint(`run/${TRAIN}@last`)).toMatchObject({
    step: 1,
    progress: { position: 1 },
    data: { train: { source: "orders:v1" } },
  });
  expect(await evaluate({ task: simpleTask({ data: { test: "orders:v1" } }), model: replying("lost") })).toMatchObject({
    scores: { correct: { mean: 1 / 3 } },
  });
  expect(listAudits()).toMatchObject([{ task: "orders", examples: 3 }]);
  expect(
    await cliJson(["mail", "search", "--db", join(home, "mail.db"), "--inbox", "orders@example.com", "invoice"], {
      cwd: tempFolder(),
    }),
  ).toMatchObject([{ message_id: "<a7@example.com>" }]);
});

it("refuses a newer format, and says to upgrade", () => {
  homeWith("v1");
  const path = join(loadRun(EVAL).folder, "manifest.json");
  writeFileSync(path, readFileSync(path, "utf8").replace('"format": 1', '"format": 2'));
  expect(() => loadRun(EVAL)).toThrow(/has format 2.*Upgrade rollgym/);
});
