// The objective: scored groups in, a weight for each sampled token out. Rewards, KL and a teacher each add their part.
import type { Alternative, Distribution } from "../core/engine.js";
import type { TokenTrace } from "../core/model.js";
import type { ScoredGroup, ScoredRollout } from "../core/scorer.js";
import { hashOf } from "../core/values.js";
import { mean, standardDeviation } from "../stats/moments.js";
import { hasReward, isCutOff, isTied, isVoid, rewardOfMember, TIE, turnsOf } from "./batch.js";
import type { TrainSettings } from "./settings.js";

/** One model call, with an advantage for each token that it sampled. */
export interface CreditedTurn extends TokenTrace {
  advantages: number[];
  /** Tokens that a teacher would write instead. Positions count from the start of the prompt. */
  alternatives?: Alternative[];
}

/** A rollout as the update sees it. */
export interface Trajectory {
  id: string;
  turns: CreditedTurn[];
}

/** For each turn, another model's log-probabilities of its sampled tokens, and perhaps what it would write instead. */
export type Reference = (turns: TokenTrace[]) => Promise<Distribution[]>;

export interface References {
  /** Checkpoint 0, where `kl` is set. */
  start?: Reference;
  teacher?: Reference;
}

export interface Credit {
  trajectories: Trajectory[];
  /** The share of groups that the objective has something to say about. */
  groupShare: number;
  metrics: Record<string, number>;
}

/** Keeps a sampled token's weight above 0, without which its position would not be trained at all. */
const LOWEST_LOGPROB = -30;

export async function assignAdvantages(
  groups: ScoredGroup[],
  settings: TrainSettings,
  { start, teacher }: References,
): Promise<Credit> {
  const teacherAlone = teacher !== undefined && settings.teacherWeight === undefined;
  const rewarded = groups.map(({ members }) => members.filter(hasReward));
  const untied = teacherAlone ? [] : rewarded.filter((members) => !isTied(members));
  const byReward = rewardAdvantages(untied, settings);

  // Another model has something to say of every token, so it teaches in tied groups too.
  const everyRollout = groups.flatMap(({ members }) => members).filter(({ rollout }) => rollout.stop !== "error");
  const candidates = teacherAlone ? everyRollout : (start || teacher ? rewarded : untied).flat();
  // A masked rollout has counted in its group's baseline, so that the others are paid for not failing as it did.
  const kept = candidates.filter(
    ({ rollout }) => !(settings.maskVoid && isVoid(rollout)) && !(settings.maskCutOff && isCutOff(rollout)),
  );
  const trajectories = kept.map((member) => toTrajectory(member, byReward.get(member)));
  const turns = trajectories.flatMap((trajectory) => trajectory.turns).filter(({ sampled }) => sampled.length > 0);

  const metrics: Record<string, number> = { masked: candidates.length - kept.length };
  if (start && turns.length > 0) {
    const ratios = logRatios(turns, await start(turns));
    const kl = mean(ratios.flat());
    for (const [turn, ofTurn] of zip(turns, ratios))
      addToAdvantages(turn, ofTurn, (ratio) => -settings.kl * (ratio - kl));
    metrics.kl = kl;
  }
  if (teacher && turns.length > 0) {
    const taught = await teacher(turns);
    metrics.teacherKl = mean(logRatios(turns, taught).flat());
    for (const [turn, distribution] of zip(turns, taught)) teach(turn, distribution, settings.teacherWeight ?? 1);
  }
  return { trajectories, groupShare: start || teacher ? 1 : untied.length / groups.length, metrics };
}

function toTrajectory({ rollout }: ScoredRollout, byTurn = turnsOf(rollout).map(() => 0)): Trajectory {
  const turns = zip(turnsOf(rollout), byTurn).map(([turn, advantage]) => ({
    ...turn,
    advantages: turn.sampled.map(() => advantage),
  }));
  return { id: rollout.id, turns };
}

/** Each rollout's advantage at each of its turns. */
function rewardAdvantages(
  groups: ScoredRollout[][],
  { baseline, scale }: Pick<TrainSettings, "baseline" | "scale">,
): Map<ScoredRollout, number[]> {
  const spreadOf = (members: ScoredRollout[]): number => standardDeviation(members.map(rewardOfMember)) + 1e-6;
  const batchSpread = spreadOf(groups.flat());
  const advantages = new Map<ScoredRollout, number[]>();
  for (const group of groups) {
    const divisor = { group: spreadOf(group), batch: batchSpread, none: 1 }[scale];
    for (const [member, centred] of zip(group, BASELINES[baseline](group))) {
      const byTurn = centred.map((advantage) => (Math.abs(advantage) < TIE ? 0 : advantage / divisor));
      advantages.set(member, byTurn);
    }
  }
  return advantages;
}

const BASELINES: Record<TrainSettings["baseline"], (group: ScoredRollout[]) => number[][]> = {
  group: againstGroup,
  turn: againstSamePrefix,
  // Halved, so that an episode of one turn gets the gradient that either gives it alone.
  both: (group) =>
    zip(againstGroup(group), againstSamePrefix(group)).map(([ofGroup, ofTurn]) =>
      zip(ofGroup, ofTurn).map(([a, b]) => (a + b) / 2),
    ),
};

function againstGroup(group: ScoredRollout[]): number[][] {
  const baseline = mean(group.map(rewardOfMember));
  return group.map((member) => turnsOf(member.rollout).map(() => rewardOfMember(member) - baseline));
}

/**
 * A turn's baseline is the mean reward of the rollouts that reached the same tokens, so a turn reached alone gets none.
 * Rollouts that also gave the same reply share their mean reward. That leaves the gradient as it was, and makes a turn
 * on which all agreed exactly 0, so that it needs no training pass.
 */
function againstSamePrefix(group: ScoredRollout[]): number[][] {
  const rewards = new Map<string, number[]>();
  const join = (key: string, reward: number): number[] => {
    const peers = rewards.get(key) ?? [];
    rewards.set(key, peers);
    peers.push(reward);
    return peers;
  };
  const peers = group.map((member) =>
    turnsOf(member.rollout).map(({ prompt, sampled }) => {
      const prefix = hashOf(prompt.join());
      const reward = rewardOfMember(member);
      return { before: join(prefix, reward), after: join(`${prefix} ${sampled.join()}`, reward) };
    }),
  );
  return peers.map((turns) => turns.map(({ before, after }) => mean(after) - mean(before)));
}

/** How much likelier the policy found each sampled token than the reference does, in nats. Its mean estimates the KL. */
const logRatios = (turns: TokenTrace[], theirs: Distribution[]): number[][] =>
  zip(turns, theirs).map(([turn, distribution]) => logRatiosOf(turn, distribution));

const logRatiosOf = (turn: TokenTrace, { logprobs }: Distribution): number[] =>
  zip(turn.logprobs, logprobs).map(([own, other]) => own - other);

/**
 * Cross-entropy to the teacher's distribution, which also teaches the tokens that the student never tries. Where the
 * engine can score only the sampled ones, the reverse KL is what they can estimate.
 */
function teach(turn: CreditedTurn, taught: Distribution, strength: number): void {
  if (taught.alternatives) {
    addToAdvantages(turn, taught.logprobs, (logprob) => strength * Math.exp(Math.max(logprob, LOWEST_LOGPROB)));
    turn.alternatives = scaled(taught.alternatives, strength);
  } else {
    addToAdvantages(turn, logRatiosOf(turn, taught), (ratio) => -strength * ratio);
  }
}

export const scaled = (alternatives: Alternative[], factor: number): Alternative[] =>
  alternatives.map((alternative) => ({ ...alternative, weight: alternative.weight * factor }));

function addToAdvantages(turn: CreditedTurn, values: number[], worth: (value: number) => number): void {
  turn.advantages = zip(turn.advantages, values).map(([advantage, value]) => advantage + worth(value));
}

/** Pairs two arrays that must line up. Padding one would train on a wrong weight in silence. */
export function zip<A, B>(first: A[], second: B[]): [A, B][] {
  if (first.length !== second.length) {
    throw new Error(`Two arrays that must line up have ${first.length} and ${second.length} items.`);
  }
  return first.map((item, index) => [item, second[index] as B]);
}
