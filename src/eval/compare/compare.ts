import { UsageError } from "../../core/errors.js";
import { NEVER_CALLED } from "../../core/required-calls.js";
import { directionOf } from "../../core/reward.js";
import { suggest } from "../../core/suggest.js";
import { EVAL_PASS, type Manifest } from "../../runs/format.js";
import { hasOnePass } from "../../runs/kinds.js";
import { type Breakdown, breakDown, storedColumn } from "../breakdown.js";
import { type PassScores, passScores, whyUnfit } from "../gaps.js";
import { type PassSummary, summarizeWithProgress } from "../summary.js";
import { counted, formatDifference } from "../summary-text.js";
import { portableSettings } from "./baseline.js";
import {
  comparabilityWarnings,
  differingSettings,
  promptVariants,
  scoredAlike,
  shownSettingsOf,
} from "./differences.js";
import { compareScores, flipList, type PairedResult } from "./paired.js";
import { byExperiment, type ExampleStats, exampleStats, experimentOf } from "./pooling.js";
import { modelOf, nameOf, plannedOf, type StoredResult, trialsOf } from "./results.js";

const BROKEN_NAMED = 10;
const MOST_ROWS = 50;

export interface CompareRunsOptions {
  /** The scores to test. The first ranks the rows. By default, the metric. */
  scores?: string[];
  /** The index of the result to set each other one against. Without it, all pairs are tested. */
  baseline?: number;
  /** Tests that each is no worse than the baseline by more than this. */
  margin?: number;
  /** Tests that none is shown to be worse than the baseline. */
  failIfWorse?: boolean;
  /** A column of the examples to break each row's scores down by. */
  by?: string;
  /** Adds each example's mean, best and variance to the rows. */
  perExample?: boolean;
}

export interface ComparisonRow extends PassSummary {
  /** What `pairs` calls it: the run's id, and for a training run also the pass, as `<run>:test/base`. */
  name: string;
  /** The name that the user gave the run, or the baseline file. */
  label?: string;
  run: string;
  /** Every run whose trials it holds. */
  runs: string[];
  pass: string;
  model: string;
  git?: Manifest["git"];
  /** 1 is the best. Equal means share a rank. */
  rank: number;
  perExample?: ExampleStats[];
  by?: Breakdown;
}

/** b minus a. */
export interface Pair extends PairedResult {
  a: string;
  b: string;
  score: string;
}

export interface Comparison {
  /** The score that ranks the rows. */
  score: string;
  /** The scores of which less is better. */
  lowerIsBetter: string[];
  /** In the order given. */
  rows: ComparisonRow[];
  pairs: Pair[];
  /** Each setting that differs, with its value in each row. */
  settings: Record<string, (string | null)[]>;
  warnings: string[];
  baseline?: string;
  margin?: number;
  /** With `margin` or `failIfWorse`: whether every other row passes against the baseline. */
  passed?: boolean;
  /** With either: why not, with the examples that broke. */
  failures?: string[];
}

/** The leaderboard of stored runs. It reads only their indexes, and their examples for `by`. */
export function compareRuns(results: StoredResult[], options: CompareRunsOptions = {}): Comparison {
  const unmeasured = results
    .flatMap(({ runs }) => runs)
    .find(({ manifest }) => manifest.problem?.startsWith(NEVER_CALLED));
  if (unmeasured) throw new UsageError(`Run ${unmeasured.id} can't be ranked. ${unmeasured.manifest.problem}`);
  const { baseline, margin, failIfWorse, by } = options;
  if (results.length > MOST_ROWS) {
    throw new UsageError(`That makes ${results.length} rows, and a comparison holds ${MOST_ROWS}. Name fewer.`);
  }
  const sides = results.map((result) => {
    const trials = trialsOf(result);
    const summary = result.file?.summary ?? summarizeWithProgress(() => trials, result.runs[0].manifest.task);
    return { result, trials, summary };
  });
  const scores = chooseScores(
    results,
    sides.map(({ summary }) => summary),
    options.scores,
  );
  const score = scores[0] as string;
  // A run from before the declaration does not know the direction.
  const rule = {
    lowerIsBetter: [...new Set(results.flatMap(({ runs }) => runs[0].manifest.task.lowerIsBetter ?? []))],
  };
  const merit = ({ result, summary }: (typeof sides)[number]): number => {
    const mean = summary.scores[score]?.mean ?? null;
    return mean === null || isVoid(result) ? -Infinity : directionOf(rule, score) * mean;
  };
  const stored = results.flatMap(({ runs, pass, file }) => (file ? [] : runs.map((run) => ({ run, pass }))));
  const column = by === undefined ? undefined : { name: by, values: storedColumn(stored, by) };
  const rows = sides.map((side): ComparisonRow => {
    const { result, trials, summary } = side;
    const [{ id, manifest }] = result.runs;
    return {
      name: nameOf(result),
      label: result.file?.name ?? (result.runs.length === 1 ? manifest.name : undefined),
      run: id,
      runs: result.runs.map(({ id }) => id),
      pass: result.pass,
      model: modelOf(result),
      git: manifest.git,
      rank: 1 + sides.filter((other) => merit(other) > merit(side) + 1e-9).length,
      ...summary,
      perExample: options.perExample ? [...exampleStats(trials, score, directionOf(rule, score))] : undefined,
      by: column && breakDown(trials, column.name, column.values, manifest.task),
    };
  });

  const warnings = comparabilityWarnings(results, scores);
  const failures = results.flatMap(({ runs }) => runs.flatMap((run) => whyUnfit(run) ?? []));
  const matches = matchesOf(rows.length, baseline);
  const comparisons = matches.length * scores.length;
  const pairs: Pair[] = [];
  for (const tested of scores) {
    const values = sides.map(({ result, trials }) => ({
      result,
      scores: passScores(trials, tested, plannedOf(result)),
    }));
    for (const match of matches) {
      const [a, b] = match.map((index) => values[index]) as [Side, Side];
      const direction = directionOf(rule, tested);
      const paired = compareScores(a.scores, b.scores, { direction, comparisons, margin, failIfWorse });
      const pair = paired && { a: nameOf(a.result), b: nameOf(b.result), score: tested, ...paired };
      if (pair && (isVoid(a.result) || isVoid(b.result))) pair.verdict = "can't tell";
      if (pair) pairs.push(pair);
      warnings.push(...pairWarnings(a, b, tested, pair));
      failures.push(...gateFailures(a, b, tested, pair, margin));
    }
  }

  const hasFile = results.some(({ file }) => file);
  const settings = differingSettings(
    results.map(shownSettingsOf).map((each) => (hasFile ? portableSettings(each) : each)),
  );
  const prompts = promptVariants(sides.map(({ trials }) => trials));
  if (prompts) settings["system prompt or tools"] = prompts;
  const isGate = margin !== undefined || failIfWorse;
  return {
    score,
    lowerIsBetter: rule.lowerIsBetter,
    rows,
    pairs,
    settings,
    warnings: [...new Set(warnings)],
    baseline: baseline === undefined ? undefined : rows[baseline]?.name,
    margin,
    ...(isGate && { passed: comparisons > 0 && failures.length === 0, failures: [...new Set(failures)] }),
  };
}

interface Side {
  result: StoredResult;
  scores: PassScores;
}

/** An evaluation that failed, or whose scores are a blend, measures nothing: it ranks last, and gets no verdict. */
const isVoid = ({ runs }: StoredResult): boolean =>
  runs.some(({ manifest }) => manifest.partlyScored || (manifest.status === "failed" && hasOnePass(manifest)));

function pairWarnings(a: Side, b: Side, score: string, pair: Pair | undefined): string[] {
  const both = `${nameOf(a.result)} and ${nameOf(b.result)}`;
  const warnings: string[] = [];
  if (!pair || pair.examples < Math.max(a.scores.examples.size, b.scores.examples.size)) {
    const shared = pair ? `only ${counted(pair.examples, "example")}` : "no example";
    warnings.push(`${both} share ${shared} with a value for "${score}".`);
  }
  if (pair?.gaps?.decisive) warnings.push(`Missing values of "${score}" could change the verdict on ${both}.`);
  const [first, second] = [a.result.runs[0], b.result.runs[0]];
  const mayPool = [a, b].every(({ result }) => result.pass === EVAL_PASS && !result.file);
  if (mayPool && experimentOf(first) === experimentOf(second) && byExperiment([first, second]).length > 1) {
    warnings.push(
      `${both} were set up alike, yet their prompts or scores differ. The model's weights may have changed, or a file that the task reads and does not list in \`assets\`.`,
    );
  }
  return warnings;
}

/** Why b does not pass the gates against a. It passes only where there is no reason. */
function gateFailures(a: Side, b: Side, score: string, pair: Pair | undefined, margin?: number): string[] {
  const [baseline, candidate] = [nameOf(a.result), nameOf(b.result)];
  if (!pair) return [`${candidate} and ${baseline} share no example with a value for "${score}".`];
  if (!scoredAlike(a.result, b.result, score)) {
    const mend = a.result.file ? "Save a new baseline with the new one." : `To score both alike: rollgym score <run>`;
    return [`"${score}" comes from another scorer or judge in ${candidate} than in ${baseline}. ${mend}`];
  }
  if (pair.noWorse !== false && pair.notShownWorse !== false) return [];
  const broke = flipList("broke", pair.flipped.worse, pair.flipped.lost, BROKEN_NAMED);
  const facts = `${formatDifference(pair)}${broke && `; ${broke}`}.`;
  if (pair.gaps?.decisive) {
    const lacking = counted(pair.gaps.examples, "example");
    return [
      `The evidence is incomplete: "${score}" lacks values on ${lacking}, which could hide a drop in ${candidate}. On the rest: ${facts}`,
    ];
  }
  const worse = pair.verdict === "worse" ? "is worse than" : "did worse on these examples than";
  const claim = pair.notShownWorse === false ? worse : `is not shown to be within ${margin} of`;
  return [`${candidate} ${claim} ${baseline} on "${score}": ${facts}`];
}

function chooseScores(results: StoredResult[], summaries: PassSummary[], asked: string[] = []): string[] {
  const known = [...new Set(summaries.flatMap(({ scores }) => Object.keys(scores)))];
  if (known.length === 0) throw new UsageError("There is nothing to compare: these runs hold no scored rollout yet.");
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new UsageError(`These runs have no score "${unknown}". ${suggest(unknown, known)}`);
  if (asked.length > 0) return [...new Set(asked)];

  const metrics = results.flatMap(({ runs }) => runs[0].manifest.task.metric ?? []);
  const chosen = metrics.find((name) => summaries.every(({ scores }) => name in scores)) ?? metrics[0];
  if (chosen !== undefined) return [chosen];
  throw new UsageError(
    "These runs have no metric: their scores mean something only within a group, so their means can't be compared. Add a scorer to the task and run `rollgym score <run>`.",
  );
}

function matchesOf(count: number, baseline?: number): [a: number, b: number][] {
  const indexes = Array.from({ length: count }, (_, index) => index);
  if (baseline !== undefined) return indexes.filter((b) => b !== baseline).map((b) => [baseline, b]);
  return indexes.flatMap((a) => indexes.slice(a + 1).map((b): [number, number] => [a, b]));
}
