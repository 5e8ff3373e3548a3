import { messageOf, stopsRun } from "../core/errors.js";
import { metered, requireRole } from "../core/meter.js";
import type { Models } from "../core/model.js";
import { forEachConcurrently } from "../core/pool.js";
import type { ModelCall, Rollout } from "../core/rollout.js";
import type { ScoredGroup } from "../core/scorer.js";
import type { Task } from "../core/task.js";
import { rankRollouts, rulerRubric } from "../scorers/ruler.js";
import { allOrFirstFailure } from "../scorers/settle.js";

export interface WinRateOptions {
  task: Task;
  /** A validation pass. */
  current: ScoredGroup[];
  /** The first checkpoint's pass over the same examples. */
  first: ScoredGroup[];
  models: Models;
  signal: AbortSignal;
  /** Examples judged at once. 16 unless set. */
  concurrency?: number;
}

export interface ExampleWinRate {
  exampleId: string;
  /** From 0 to 1, where 0.5 is no better and no worse. Null where it is missing; `error` then says why. */
  value: number | null;
  error?: string;
}

/**
 * How often the `ruler` judge prefers the current rollouts to the first checkpoint's, by the task's RULER rubric. Each
 * pair is judged in both orders, so a judge that only favours a position gives 0.5.
 */
export async function winRate(options: WinRateOptions): Promise<{ examples: ExampleWinRate[]; calls: ModelCall[] }> {
  const { task, current, first, signal, concurrency = 16 } = options;
  const calls: ModelCall[] = [];
  const model = requireRole(metered(options.models, calls), "ruler");
  const baselines = new Map(first.map((group) => [group.example.id, scorable(group)]));

  const rateOf = async (group: ScoredGroup): Promise<number> => {
    const [ours, theirs = []] = [scorable(group), baselines.get(group.example.id)];
    if (ours.length === 0) throw new Error("every rollout of this example failed");
    if (theirs.length === 0) throw new Error("the first checkpoint has no rollout of this example");
    const judge = { model, rubric: rulerRubric(task, group.example.row), signal };
    const beats = async (a: Rollout, b: Rollout): Promise<number> => {
      const [left = 0, right = 0] = (await rankRollouts([a, b], judge)).map(({ value }) => value);
      return (Math.sign(left - right) + 1) / 2;
    };
    const outcomes = await allOrFirstFailure(
      ours.flatMap((rollout, index) => {
        const rival = theirs.find(({ trial }) => trial === rollout.trial) ?? (theirs[index % theirs.length] as Rollout);
        return [beats(rollout, rival), beats(rival, rollout).then((lost) => 1 - lost)];
      }),
    );
    return outcomes.reduce((sum, outcome) => sum + outcome, 0) / outcomes.length;
  };

  const examples: ExampleWinRate[] = [];
  await forEachConcurrently(current.entries(), concurrency, async ([index, group]) => {
    const exampleId = group.example.id;
    try {
      examples[index] = { exampleId, value: await rateOf(group) };
    } catch (error) {
      signal.throwIfAborted();
      if (stopsRun(error)) throw error;
      examples[index] = { exampleId, value: null, error: messageOf(error) };
    }
  });
  return { examples, calls };
}

const scorable = ({ members }: ScoredGroup): Rollout[] =>
  members.map(({ rollout }) => rollout).filter(({ stop }) => stop !== "error");
