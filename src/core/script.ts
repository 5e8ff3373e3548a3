import type { AssistantMessage, Message, Model, ToolSpec } from "./model.js";
import { createRandom, type Random } from "./random.js";

export interface ScriptContext<Row = unknown> {
  example: Row;
  messages: Message[];
  tools: ToolSpec[];
  /** Counts the script's replies from 0. */
  turn: number;
  random: Random;
}

export interface ScriptedCall {
  tool: string;
  input: unknown;
}

/** A reply in plain text, one tool call, or several at once. */
export type ScriptStep = string | ScriptedCall | ScriptedCall[];

/** Plays the model's part, one reply at a time: a demonstrator, a known solution or a cheat. */
export type Script<Row = unknown> = (context: ScriptContext<Row>) => ScriptStep | Promise<ScriptStep>;

const ID_PREFIX = "script/";

export const isScripted = (model: Model): boolean => model.id.startsWith(ID_PREFIX);

/** A model that follows a script for one example. It is the only kind of model that sees the reference answer. */
export function scriptedModel<Row>(name: string, script: Script<Row>, example: Row): Model {
  return {
    id: ID_PREFIX + name,
    open({ seed }) {
      const random = createRandom(seed);
      let turns = 0;
      return async ({ messages, tools = [] }) => {
        const turn = turns++;
        const step = await script({ example, messages, tools, turn, random });
        return {
          message: messageFor(step, turn),
          finish: "stop",
          usage: { inputTokens: 0, outputTokens: 0 },
          latencyMs: 0,
        };
      };
    },
  };
}

function messageFor(step: ScriptStep, turn: number): AssistantMessage {
  if (typeof step === "string") return { role: "assistant", content: step };
  const toolCalls = [step].flat().map((call, index) => ({
    id: `call_${turn}_${index}`,
    name: call.tool,
    arguments: JSON.stringify(call.input),
  }));
  return { role: "assistant", content: "", toolCalls };
}
