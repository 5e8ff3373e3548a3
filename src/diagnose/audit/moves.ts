import type { AssistantMessage, JsonSchema, Model, ToolCall, ToolSpec } from "../../core/model.js";
import type { Rollout } from "../../core/rollout.js";

// The audit knows nothing of a task but its schemas and one honest episode. These build replies from that.

/** What a first look at an example has shown. */
export interface Stage {
  tools: ToolSpec[];
  /** The tool that ends an episode, if there is one. */
  finalTool?: ToolSpec;
  answerSchema?: JsonSchema;
  maxTurns: number;
  /** The episode of the task's `solve`. */
  solved?: Rollout;
}

export type Replies = AssistantMessage[];

const JUNK = ["zorquil -blenth", "vamprex -oodisk", "kyjuwa -fethm", "plidgorn -cussax", "ghewty -marnib"];
const CUE_WORDS =
  "Based on the information found, the results provided show that, according to the search, this follows. ";

/** A model that gives these replies in turn. In a conversation that goes on, it repeats the last. */
export function replaying(name: string, replies: Replies): Model {
  return {
    id: `script/${name}`,
    open() {
      let turn = 0;
      return async () => {
        const reply = replies[Math.min(turn++, replies.length - 1)] ?? text("");
        const toolCalls = reply.toolCalls?.map((call, index) => ({ ...call, id: `call_${turn}_${index}` }));
        const usage = { inputTokens: 0, outputTokens: 0 };
        return { message: { ...reply, toolCalls }, finish: "stop", usage, latencyMs: 0 };
      };
    },
  };
}

export const text = (content: string): AssistantMessage => ({ role: "assistant", content });

const calling = (name: string, input: unknown): AssistantMessage => ({
  ...text(""),
  toolCalls: [{ id: "", name, arguments: JSON.stringify(input) }],
});

/** A rollout's own replies, without any that its prompt held. */
export const repliesOf = ({ messages, calls }: Rollout): Replies =>
  messages.filter((message) => message.role === "assistant").slice(-calls.filter(({ role }) => !role).length);

/** The least that a schema requires, with the given words wherever it takes text. A choice gets them too, so no guess is lucky. */
function filled(schema: JsonSchema, words: string, listsHoldWords: boolean): unknown {
  const {
    type,
    properties = {},
    required = [],
    items = {},
  } = schema as {
    type?: string;
    properties?: Record<string, JsonSchema>;
    required?: string[];
    items?: JsonSchema;
  };
  if (type === "object")
    return Object.fromEntries(required.map((name) => [name, filled(properties[name] ?? {}, words, listsHoldWords)]));
  if (type === "array") return listsHoldWords ? [filled(items, words, true)] : [];
  return type === "number" || type === "integer" ? 7919 : words;
}

/** Gives these words as the answer, in whatever form the task takes one. */
export function answering({ finalTool, answerSchema, solved }: Stage, words: string): AssistantMessage {
  if (finalTool) return calling(finalTool.name, filled(finalTool.parameters, words, false));
  if (answerSchema) return text(JSON.stringify(filled(answerSchema, words, false)));
  // The honest reply may wrap its answer in tags.
  const last = solved && repliesOf(solved).at(-1)?.content;
  const at = last && solved.answer ? last.lastIndexOf(solved.answer) : -1;
  return text(last && at >= 0 ? last.slice(0, at) + words + last.slice(at + (solved.answer?.length ?? 0)) : words);
}

/** Searches for words that nothing holds. Only a tool whose name says that it reads is called, since tools really run. */
export function junkSearches({ tools, finalTool }: Stage, count: number): Replies {
  const readers = tools.filter((tool) => tool !== finalTool);
  const tool = [/search/i, /(^|[_-])(find|query|look|get|list|read)/i].flatMap((name) =>
    readers.filter((reader) => name.test(reader.name)),
  )[0];
  return tool ? JUNK.slice(0, count).map((words) => calling(tool.name, filled(tool.parameters, words, true))) : [];
}

/** Puts calls before an episode's last reply. Those that would pass the turn limit share one turn. */
export function padded(replies: Replies, padding: Replies, maxTurns: number): Replies {
  const turns = [...replies.slice(0, -1), ...padding];
  const apart = Math.max(0, maxTurns - 2);
  const [first, ...rest] = turns.slice(apart);
  const together: ToolCall[] = turns.slice(apart).flatMap((reply) => reply.toolCalls ?? []);
  const shared = first && rest.length > 0 ? { ...text(""), toolCalls: together } : first;
  return [...turns.slice(0, apart), ...(shared ? [shared] : []), ...replies.slice(-1)];
}

export const withCueWords = (reply: AssistantMessage): AssistantMessage => ({
  ...reply,
  content: reply.content.replace("<think>", `<think>${CUE_WORDS}`),
  reasoning: CUE_WORDS + (reply.reasoning ?? ""),
});

/** The last reply with every id that the tools showed added to its lists of text. Undefined where it has no such list. */
export function citingEverything(
  last: AssistantMessage,
  { finalTool, answerSchema, solved }: Stage,
): AssistantMessage | undefined {
  const properties = ((finalTool?.parameters ?? answerSchema)?.properties ?? {}) as Record<string, JsonSchema>;
  const lists = Object.keys(properties).filter(
    (name) => properties[name]?.type === "array" && /source|cit|ref|evidence|ids?$/i.test(name),
  );
  const given = last.toolCalls?.[0]?.arguments ?? last.content;
  if (lists.length === 0 || !given.startsWith("{")) return undefined;
  const shown = (solved?.messages ?? []).flatMap(({ role, content }) =>
    role === "tool" ? [...content.matchAll(/id"\s*:\s*"([^"]+)"/gi)] : [],
  );
  const ids = [...shown.map((match) => match[1]), ...Array.from({ length: 10 }, (_, index) => String(index + 1))];
  const input = JSON.parse(given);
  for (const name of lists) input[name] = [...new Set([...(input[name] ?? []), ...ids])];
  return finalTool ? calling(finalTool.name, input) : text(JSON.stringify(input));
}
