import type { DataVersion } from "../../core/example.js";
import { parseVersion, sameScorer } from "../../core/score-version.js";
import { canonicalJson } from "../../core/values.js";
import { codeHash } from "../../experiment/job.js";
import { EVAL_PASS } from "../../runs/format.js";
import { parseLine } from "../../runs/jsonl.js";
import { hasOnePass } from "../../runs/kinds.js";
import { asText } from "../../scorers/fields.js";
import { withoutSecrets } from "../../system/secret-fields.js";
import { whyUnfit } from "../gaps.js";
import type { Trials } from "../summary.js";
import { type Prompts, promptsDiffer, promptsOf } from "./pooling.js";
import { modelOf, type StoredResult } from "./results.js";

// What sets the rows of a leaderboard apart, other than their models.

/** The parts of a fingerprint that `taskFingerprint` gives. */
export const PART_OF_TASK =
  /^(task|task version|user model|maxTurns|maxUserTurns|swap|allowWrites|toolResults|(source|asset|option) .*)$/s;

/** The other settings of a training run or a search only made its weights or prompts. */
const SAMPLING = ["temperature", "topP", "maxTokens", "reasoningEffort"];

export function dataOf({ runs: [{ manifest }], pass }: StoredResult): DataVersion | undefined {
  const split = hasOnePass(manifest) ? Object.keys(manifest.data)[0] : pass.split("/")[0];
  return manifest.data[split ?? ""] ?? (split === "val" ? manifest.data.validation : undefined);
}

export function settingsOf(result: StoredResult): Record<string, string> {
  if (result.file) return result.file.settings;
  const { kind, fingerprint, roles, settings, task } = result.runs[0].manifest;
  const parts = Object.entries(fingerprint).filter(([name]) =>
    hasOnePass({ kind })
      ? !/^(model$|definition$|data )/.test(name)
      : PART_OF_TASK.test(name) || SAMPLING.includes(name),
  );
  const judges = Object.entries(roles).flatMap(([role, model]) => (role === "user" ? [] : [[`${role} model`, model]]));
  const data = dataOf(result);
  return {
    ...Object.fromEntries([...parts, ...judges, ...definitionOf(fingerprint)]),
    ...(data && { data: data.hash }),
    // A training run's own temperature is that of its training samples.
    ...(kind === "train" && { temperature: String(settings.evalTemperature ?? (settings.evalTrials === 1 ? 0 : 1)) }),
    seed: String(settings.seed ?? 0),
    reward: typeof settings.reward === "string" ? settings.reward : canonicalJson(task.reward),
  };
}

/** A search's fingerprint holds the prompts that it began with, and its last test ran with others. */
export const shownSettingsOf = (result: StoredResult): Record<string, string> => ({
  ...settingsOf(result),
  ...(!result.file && result.pass === "test/optimized" && { "asset prompts.json": "found by the search" }),
});

/** What the config says of a hosted model, besides which one it is. */
function definitionOf({ definition = "{}" }: Record<string, string>): [string, string][] {
  const { model: _model, ...facts } = parseLine<Record<string, unknown>>(Buffer.from(definition)) ?? {};
  return Object.entries(withoutSecrets(facts) as object).map(([name, value]) => [name, asText(value)]);
}

/** For each setting that is not the same everywhere, its value in each row: null where it is unset. */
export function differingSettings(settings: Record<string, string>[]): Record<string, (string | null)[]> {
  const names = new Set(settings.flatMap(Object.keys));
  const values = [...names].map((name) => [name, settings.map((each) => each[name] ?? null)] as const);
  return Object.fromEntries(values.filter(([, each]) => new Set(each).size > 1));
}

/** Whether two results have a score from one scorer and judge. */
export function scoredAlike(a: StoredResult, b: StoredResult, score: string): boolean {
  const [first, second] = [a, b].map(({ runs }) => runs[0].manifest.scorers[score]);
  return first === undefined || second === undefined || sameScorer(first, second);
}

/** False where `score` ran on one of them after an edit that the other has not seen. */
function scoredWithOneCode(a: StoredResult, b: StoredResult, score: string): boolean {
  const [first, second] = [a, b].map((result) => parseVersion(result.runs[0].manifest.scorers[score] ?? "").code);
  if (first === undefined && second === undefined) return true;
  return (first ?? codeHash(settingsOf(a))) === (second ?? codeHash(settingsOf(b)));
}

/** Numbers the system prompts and tools that the rows' models were really given, where those differ. */
export function promptVariants(trials: Iterable<Trials>[]): (string | null)[] | undefined {
  const prompts = trials.map(promptsOf);
  const variants: Prompts[] = [];
  const numbers = prompts.map((own) => {
    if (own.size === 0) return null;
    const found = variants.findIndex((other) => !promptsDiffer(other, own, ["system"]));
    return `variant ${found < 0 ? variants.push(own) : found + 1}`;
  });
  return variants.length > 1 ? numbers : undefined;
}

/** Reasons why a difference between the rows may not be the models' doing. */
export function comparabilityWarnings(results: StoredResult[], scores: string[]): string[] {
  const distinct = (describe: (result: StoredResult) => string | undefined): string[] => [
    ...new Set(results.flatMap((result) => describe(result) ?? [])),
  ];
  const warnings: string[] = [];
  const tasks = distinct(({ runs }) => runs[0].manifest.task.name);
  if (tasks.length > 1) warnings.push(`These are runs of different tasks: ${tasks.join(", ")}.`);
  if (distinct((result) => dataOf(result)?.hash).length > 1) {
    const versions = distinct((result) => {
      const data = dataOf(result);
      return data && `${data.source} (${data.hash.slice(0, 8)})`;
    });
    warnings.push(`The data differs: ${versions.join(", ")}. Examples are paired by id, and their content may differ.`);
  }
  for (const score of scores) {
    if (results.every((a) => results.every((b) => scoredAlike(a, b, score) && scoredWithOneCode(a, b, score))))
      continue;
    warnings.push(
      `"${score}" comes from different versions of its scorer or judge. To score all alike: rollgym score <run>`,
    );
  }
  for (const result of results) {
    warnings.push(...result.runs.flatMap((run) => whyUnfit(run) ?? []));
    if (result.runs.length > 1 && result.runs.some(({ manifest }) => manifest.settings.cache === false)) {
      warnings.push(
        `${result.runs.length} runs of ${modelOf(result)} are pooled, some made with --no-cache. If its weights changed in between, name the runs to compare.`,
      );
    }
    if (modelOf(result).startsWith("run/") && result.pass === EVAL_PASS && result.runs[0].manifest.data.train) {
      warnings.push("A trained model is measured on the train split here. Give the task a test split.");
    }
    if (result.pass.startsWith("val/")) warnings.push("Validation picks the best checkpoint, so it flatters that one.");
  }
  return [...new Set(warnings)];
}
