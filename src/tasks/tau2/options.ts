import { z } from "zod";
import { UsageError } from "../../core/errors.js";
import { suggest } from "../../core/suggest.js";
import { parseOptions } from "../options.js";
import { DOMAINS } from "./domains.js";
import type { EnvironmentOptions } from "./environment.js";

export interface Tau2Options extends EnvironmentOptions {
  /** Who plays the customer. By default a model does, unless the agent is itself a script, as in an audit. */
  user?: "simulated" | "scripted";
  /** How a simulated customer behaves: `expert` (the default), `non-expert`, or a description. */
  persona?: string;
  /** Whether a simulated customer thinks privately before each message. */
  reflect?: boolean;
  /** True judges every task's assertions. False judges none, and looks for the task's strings in their place. */
  assertions?: boolean;
  /** Leaves out the tasks that doing nothing passes: from the `train` split, or with "all" from every split. */
  skipIdle?: boolean | "all";
  maxTurns?: number;
  maxUserTurns?: number;
}

const yesOrNo = z.union([z.boolean(), z.stringbool()], { error: "Write true or false" });
const count = z.union([z.number(), z.string()]).pipe(z.coerce.number<string | number>().int().positive());
const words = z.string().trim().min(1);
const commaSeparated = words.transform((names) => names.split(/[\s,]+/).filter(Boolean));

const optional = z.object({
  data: words,
  short: yesOrNo,
  tools: z.union([z.array(words).min(1), commaSeparated], { error: "List tool names, with commas between them" }),
  maxResultChars: count,
  user: z.enum(["simulated", "scripted"]),
  persona: words,
  reflect: yesOrNo,
  assertions: yesOrNo,
  skipIdle: z.union([z.literal("all"), yesOrNo], { error: "Write true, false or all" }),
  maxTurns: count,
  maxUserTurns: count,
});
const schema = optional.partial().extend({ domain: z.enum(["airline", "retail"]) });

/** Options come from code, config files and `--set`, so keys may be in any of their cases and values may be text. */
export function checkOptions(given: object): Tau2Options {
  const options = parseOptions("tau2", schema, given ?? {});
  const tools = Object.keys(DOMAINS[options.domain].tools);
  const stranger = options.tools?.find((name) => !tools.includes(name));
  if (stranger) throw new UsageError(`tau2/${options.domain} has no tool "${stranger}". ${suggest(stranger, tools)}`);
  if (options.user === "scripted" && (options.persona || options.reflect)) {
    throw new UsageError("A scripted user has no persona and does not reflect. Drop that option, or user=scripted.");
  }
  return options;
}
