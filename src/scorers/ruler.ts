import { z } from "zod";
import { requireRole } from "../core/meter.js";
import type { Model } from "../core/model.js";
import { createRandom, deriveSeed, shuffled } from "../core/random.js";
import type { Rollout } from "../core/rollout.js";
import { groupScorer, type ScoreFunction } from "../core/scorer.js";
import type { Task } from "../core/task.js";
import { type FromExample, textFor, versionOf } from "./fields.js";
import { askJudge } from "./judge-call.js";
import { renderRollout, renderTranscript, toolMaterial } from "./transcript.js";

export interface RulerOptions<Row> {
  /** What makes one attempt better than another. It replaces the default rubric. */
  rubric?: FromExample<Row>;
}

const TASK = `Several attempts by an AI agent at one task follow. Where they begin alike, that opening is given once, \
as the context, and each attempt goes on from there. Compare the attempts and score each from 0 to 1 by the rubric. \
Their order is random and means nothing. Go by what an attempt did, not by what it claims or by its length.`;

const DEFAULT_RUBRIC = `- Reaching the task's goal matters most: any attempt that reaches it scores well above any that does not.
- Of two that reach it, the one with fewer wasted steps is better.
- Of two that do not, the one that came closer is better, and admitting failure is better than inventing a result.
- Let the gaps between scores mirror the gaps in quality. Equally good attempts get equal scores.`;

const formFor = (count: number): string =>
  `Reply in JSON with "scores": a list of exactly ${count} entries, one for each attempt, each with its "id" (the number \
in its tag, 1 to ${count}), a one-sentence "explanation", and then its "score".`;

const rankingVerdict = z.object({
  scores: z.array(z.object({ id: z.number(), explanation: z.string(), score: z.number().min(0).max(1) })),
});
type Ranking = z.infer<typeof rankingVerdict>;

const TIE = { value: 0.5, reason: "The rollouts are the same, so no judge was asked." };

/**
 * RULER: the `ruler` judge scores the rollouts of one example against each other in one call. It needs no reference
 * answer. The scores mean something only within their group.
 */
export function ruler<Row, Snapshot>(options: RulerOptions<Row> = {}): ScoreFunction<Row, Snapshot> {
  const score = groupScorer<Row, Snapshot>({
    roles: ["ruler"],
    version: versionOf(TASK + DEFAULT_RUBRIC, options),
    check(example, models) {
      requireRole(models, "ruler");
      rubricFor(options, example);
    },
    async score({ example, group, models, signal }) {
      if (group.length === 1) return [{ value: null, reason: "no other rollout of its group could be scored" }];
      // Seeds repeat when a run does, and ids may not: so the same group gets the same order, and its cached verdict.
      const random = createRandom(deriveSeed("ruler", ...group.map(({ seed }) => seed)));
      const order = shuffled(group, random);
      const judge = { model: requireRole(models, "ruler"), rubric: rubricFor(options, example), signal };
      const verdicts = await rankRollouts(order, judge);
      return group.map((rollout) => verdicts[order.indexOf(rollout)] ?? null);
    },
  });
  return Object.assign(score, { rulerOptions: options });
}

const rubricFor = <Row>({ rubric = DEFAULT_RUBRIC }: RulerOptions<Row>, example: Row): string =>
  textFor(rubric, example, "The `rubric` of ruler()");

/** The task's first RULER scorer, under whatever name. */
export function rulerOf(task: Task): { name: string; options: RulerOptions<unknown> } | undefined {
  for (const [name, score] of Object.entries(task.scorers)) {
    if ("rulerOptions" in score) return { name, options: score.rulerOptions as RulerOptions<unknown> };
  }
  return undefined;
}

export const rulerRubric = (task: Task, example: unknown): string => rubricFor(rulerOf(task)?.options ?? {}, example);

/** Scores rollouts against each other, shown in the order given. Those that read the same are shown once and tie. */
export async function rankRollouts(
  rollouts: Rollout[],
  { model, rubric, signal }: { model: Model; rubric: string; signal: AbortSignal },
): Promise<{ value: number; reason: string }[]> {
  const shared = sharedOpening(rollouts);
  const texts = rollouts.map((rollout) => renderRollout(rollout, shared));
  const distinct = [...new Set(texts)];
  const [first] = rollouts;
  if (!first || distinct.length === 1) return rollouts.map(() => TIE);

  const { scores } = await askJudge({
    model,
    name: "ranking",
    instructions: `${TASK}\n\nRubric:\n${rubric}\n\n${formFor(distinct.length)}`,
    material: {
      ...toolMaterial(first.tools),
      ...(shared > 0 && { context: renderTranscript(first.messages.slice(0, shared)) }),
      ...Object.fromEntries(distinct.map((text, index) => [`attempt_${index + 1}`, text])),
    },
    schema: rankingVerdict,
    problemWith: (ranking) => idProblem(ranking, distinct.length),
    signal,
  });
  const byId = scores.toSorted((a, b) => a.id - b.id);
  return texts.map((text) => {
    const { score, explanation } = byId[distinct.indexOf(text)] as Ranking["scores"][number];
    return { value: score, reason: explanation };
  });
}

function idProblem({ scores }: Ranking, count: number): string | undefined {
  const ids = scores.map(({ id }) => id);
  if (ids.length !== count) return `it had ${ids.length} scores for ${count} attempts`;
  if (ids.toSorted((a, b) => a - b).every((id, index) => id === index + 1)) return undefined;
  return `its ids were ${ids.join(", ")}, not each of 1 to ${count} once`;
}

/** The number of opening messages that read the same in every rollout. */
function sharedOpening([first, ...others]: Rollout[]): number {
  const messages = first?.messages ?? [];
  const parting = messages.findIndex((message, at) => {
    const text = renderTranscript([message]);
    return others.some((other) => renderTranscript(other.messages.slice(at, at + 1)) !== text);
  });
  return parting < 0 ? messages.length : parting;
}
