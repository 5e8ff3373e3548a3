import { z } from "zod";
import { requireRole } from "../core/meter.js";
import type { Message, ToolCall, ToolMessage } from "../core/model.js";
import { type ScoreFunction, scorer } from "../core/scorer.js";
import { type FromExample, textFor, versionOf } from "./fields.js";
import { askJudge } from "./judge-call.js";
import { allOrFirstFailure } from "./settle.js";
import { renderTranscript, toolMaterial } from "./transcript.js";

export interface ToolUseOptions<Row> {
  /** What good tool use looks like in this task. It is added to the judge's instructions. */
  guidance?: FromExample<Row>;
}

const TASK = `You review one tool call by an AI agent. You get its tools, the conversation before the call, and the \
call with its result. Ask whether it was a good next step given what the agent knew then: a sensible call that finds \
nothing is still sensible.

optimal: the right tool, with well-chosen arguments.
suboptimal: of some use, but vague, premature or partly a repeat.
incorrect: the wrong tool, invented arguments, a plain repeat, or of no use to the task.`;
const FORM = `Reply in JSON with "reasoning", one sentence, and then "label": "optimal", "suboptimal" or "incorrect".`;
const EARLIER_RESULT_CHARACTERS = 2000;

const callVerdict = z.object({ reasoning: z.string(), label: z.enum(["optimal", "suboptimal", "incorrect"]) });

interface Decision {
  before: Message[];
  /** The calls made before it in the same reply, which a repeat must be seen beside. */
  alongside: ToolCall[];
  call: ToolCall;
  result: ToolMessage | undefined;
}

/** The `tool` judge labels each tool call. The score, usually named `tool_optimal_rate`, is the share of optimal ones. */
export function toolUseJudge<Row, Snapshot>(options: ToolUseOptions<Row> = {}): ScoreFunction<Row, Snapshot> {
  const instructionsFor = (example: Row): string =>
    [TASK, options.guidance && textFor(options.guidance, example, "The `guidance` of toolUseJudge()"), FORM]
      .filter(Boolean)
      .join("\n\n");
  return scorer<Row, Snapshot>({
    roles: ["tool"],
    version: versionOf(TASK + FORM, options),
    check(example, models) {
      requireRole(models, "tool");
      instructionsFor(example);
    },
    async score({ example, rollout, models, signal }) {
      const label = async ({ before, alongside, call, result }: Decision): Promise<z.infer<typeof callVerdict>> => {
        if (result?.error === "unknown_tool" || result?.error === "bad_arguments") {
          return { reasoning: result.content, label: "incorrect" };
        }
        const earlier = alongside.length > 0 ? [...before, calling(alongside)] : before;
        return askJudge({
          model: requireRole(models, "tool"),
          name: "tool_use",
          instructions: instructionsFor(example),
          material: {
            ...toolMaterial(rollout.tools),
            conversation: renderTranscript(earlier, { maxResult: EARLIER_RESULT_CHARACTERS }),
            call: renderTranscript([calling([call]), ...(result ? [result] : [])]),
          },
          schema: callVerdict,
          signal,
        });
      };
      const calls = await allOrFirstFailure(
        decisionsIn(rollout.messages).map(async (made) => ({ tool: made.call.name, ...(await label(made)) })),
      );
      if (calls.length === 0) return { value: 0, reason: "The agent called no tool." };
      const optimal = calls.filter((call) => call.label === "optimal").length;
      const faults = calls.flatMap((call, index) =>
        call.label === "optimal" ? [] : `Call ${index + 1} (${call.tool}) was ${call.label}: ${call.reasoning}`,
      );
      const reason = [`${optimal} of ${calls.length} calls were optimal.`, ...faults].join("\n");
      return { value: optimal / calls.length, reason, details: { calls } };
    },
  });
}

const calling = (toolCalls: ToolCall[]): Message => ({ role: "assistant", content: "", toolCalls });

function decisionsIn(messages: Message[]): Decision[] {
  return messages.flatMap((message, at) => {
    const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
    // Some servers use the same call ids in every reply, so a result is sought only after its call.
    const results = messages.slice(at + 1).filter((later) => later.role === "tool");
    return calls.map((call, index) => ({
      before: messages.slice(0, at),
      alongside: calls.slice(0, index),
      call,
      result: results.find(({ toolCallId }) => toolCallId === call.id),
    }));
  });
}
