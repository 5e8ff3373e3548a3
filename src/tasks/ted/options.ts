import { z } from "zod";
import { personaName } from "../../conversation/personas.js";
import { LONGEST_TIMEOUT_SECONDS } from "../../conversation/remote/agent.js";
import { UsageError } from "../../core/errors.js";
import { suggest } from "../../core/suggest.js";
import { MOST_TURNS, MOST_VOTES } from "../../scorers/progress/subgoals.js";

/** The defaults of TED's runner for each kind of agent. `openai` is ours. */
export const AGENTS = {
  tau2bench: { protocol: "tau2", turns: 15, trials: 20, workers: 3 },
  toolsandbox: { protocol: "toolsandbox", turns: 8, trials: 8, workers: 1, url: "http://localhost:8000" },
  openai: { protocol: "openai", turns: 15, trials: 20, workers: 3 },
} as const;

const words = z.string().trim().min(1);
const yesOrNo = z.union([z.boolean(), z.stringbool()], "Write true or false");
const upTo = (most: number) => z.int().min(1).max(most);

// Keys are in snake_case, as `--set` and config.yaml write them and as a run stores them.
const schema = z.object({
  /** The samples to evaluate on. */
  samples: words.optional(),
  /** The samples to train on. */
  train: words.optional(),
  agent: words
    .toLowerCase()
    .pipe(z.enum(["tau2bench", "toolsandbox", "openai"]))
    .default("tau2bench"),
  /** The agent's server. Without one, `tau2bench` runs in this process. */
  url: words.optional(),
  api_key_env: words.optional(),
  timeout: z.number().positive().max(LONGEST_TIMEOUT_SECONDS).optional(),
  persona: words.transform(personaName).default("expert"),
  reflect: yesOrNo.default(true),
  stop_token: words.default("END_CONVERSATION"),
  /** The user's messages. */
  max_turns: upTo(MOST_TURNS).optional(),
  votes: upTo(MOST_VOTES).default(5),
  early_stop: yesOrNo.default(false),
  latch: yesOrNo.default(false),
  curve: yesOrNo.default(true),
  /** These three are those of the tau2 tasks, for an agent in this process. */
  data: words.optional(),
  short: yesOrNo.optional(),
  max_result_chars: z.int().positive().optional(),
});

export type TedTaskOptions = z.input<typeof schema>;
export type TedSettings = z.output<typeof schema> & { max_turns: number };

/** Checks the task's options and fills in the defaults. `spell` says how an option was written, for an error. */
export function tedSettings(given: object, spell = (key: string) => `The ted task's option ${key}`): TedSettings {
  const entries = Object.entries(given ?? {}).filter(([, value]) => value !== undefined && value !== null);
  const known = Object.keys(schema.shape);
  const [unknown] = entries.find(([key]) => !known.includes(key)) ?? [];
  if (unknown !== undefined)
    throw new UsageError(`The ted task has no option "${unknown}". ${suggest(unknown, known)}`);
  const values = Object.fromEntries(entries);
  const { data, error } = schema.safeParse(values);
  if (!data) {
    const key = String(error.issues[0]?.path[0]);
    throw new UsageError(`${spell(key)} can't be ${JSON.stringify(values[key])}. ${error.issues[0]?.message}.`);
  }
  const defaults = AGENTS[data.agent];
  const url = data.url ?? ("url" in defaults ? defaults.url : undefined);
  if (!url && data.agent === "openai") {
    throw new UsageError(`${spell("url")} is needed for an openai agent, such as http://localhost:3000/v1.`);
  }
  return { ...data, ...(url && { url }), max_turns: data.max_turns ?? defaults.turns };
}
