import { z } from "zod";
import { UsageError } from "../../core/errors.js";
import { DOMAINS, type DomainName } from "./domains.js";
import { type Action, type Outcome, targetOf, type World } from "./world.js";

const PARTS = { DB: "db", COMMUNICATE: "communicated", NL_ASSERTION: "assertions" } as const;

export type Part = (typeof PARTS)[keyof typeof PARTS];

/** One tau2 task. It holds its own target state, so a stored rollout can be scored without the database. */
export interface Tau2Example {
  id: string;
  /** What the customer is told, in the second person. */
  scenario: string;
  actions: Action[];
  /** Where the reference actions lead. */
  target: Outcome;
  /** Strings that the agent must say. */
  communicate: string[];
  assertions: string[];
  /** The parts that the task's reward is made of. */
  basis: Part[];
}

const maybeText = z.string().nullish();
const strings = z.array(z.string()).nullish();

export const taskId = z.union([z.string(), z.number()]).transform(String);

export const taskList = z.array(
  z.object({
    id: taskId,
    user_scenario: z.object({
      persona: maybeText,
      instructions: z.union([
        z.string(),
        z.object({
          reason_for_call: z.string(),
          known_info: maybeText,
          unknown_info: maybeText,
          task_instructions: maybeText,
        }),
      ]),
    }),
    initial_state: z.null("a task with an initial state of its own is not supported").optional(),
    evaluation_criteria: z.object({
      actions: z.array(z.object({ name: z.string(), arguments: z.record(z.string(), z.unknown()) })).nullish(),
      communicate_info: strings,
      nl_assertions: strings,
      reward_basis: z.array(z.enum(["DB", "COMMUNICATE", "NL_ASSERTION"])).default(["DB", "COMMUNICATE"]),
    }),
  }),
);

export type SourceTask = z.output<typeof taskList>[number];

/** `world` is a fresh one, and is used up. */
export function exampleOf(domain: DomainName, task: SourceTask, world: World, path: string): Tau2Example {
  const { id, evaluation_criteria: criteria } = task;
  const actions = criteria.actions ?? [];
  // It would fail like any other action, and leave a task that doing nothing passes.
  const foreign = actions.find(({ name }) => !Object.hasOwn(DOMAINS[domain].tools, name));
  if (foreign) throw new UsageError(`${path}: task ${id} calls "${foreign.name}", which is no tool of tau2/${domain}.`);
  const { changed, writes } = targetOf(domain, world, actions);
  return {
    id,
    scenario: scenarioOf(task),
    actions,
    target: { changed, writes },
    communicate: criteria.communicate_info ?? [],
    assertions: criteria.nl_assertions ?? [],
    basis: criteria.reward_basis.map((part) => PARTS[part]),
  };
}

function scenarioOf({ user_scenario: { persona, instructions } }: SourceTask): string {
  const sections =
    typeof instructions === "string"
      ? { "What you want": instructions }
      : {
          "What you want": instructions.reason_for_call,
          "What you know": instructions.known_info,
          "What you do not know": instructions.unknown_info,
          "How you go about it": instructions.task_instructions,
        };
  // Some tasks fill a section with a lone full stop.
  return Object.entries({ "Who you are": persona, ...sections })
    .flatMap(([title, text]) => (text && /[^\s.]/.test(text) ? [`${title}: ${text.trim()}`] : []))
    .join("\n\n");
}

/** What a rollout is held to. A part that does not count is empty. */
export interface Demands {
  db: boolean;
  communicate: string[];
  assertions: string[];
}

/** `judged` is the task's `assertions` option. */
export function demandsOf({ basis, communicate, assertions }: Tau2Example, judged: boolean | undefined): Demands {
  const standsIn = judged === false && basis.includes("assertions");
  return {
    db: basis.includes("db"),
    communicate: basis.includes("communicated") || standsIn ? communicate : [],
    assertions: (judged ?? basis.includes("assertions")) ? assertions : [],
  };
}

/** Whether doing nothing is sure to pass. What a judge would make of it can't be known in advance. */
export function isIdle(example: Tau2Example, judged: boolean | undefined): boolean {
  const { db, communicate, assertions } = demandsOf(example, judged);
  return (!db || example.target.writes.length === 0) && communicate.length === 0 && assertions.length === 0;
}
