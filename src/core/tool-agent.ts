import type { Agent } from "./episode.js";
import type { ChatRequest } from "./model.js";
import { jsonSchemaOf } from "./schema.js";
import type { Task } from "./task.js";
import { runToolCalls, toolSpecs } from "./tool.js";

export const responseFormatOf = ({ answer }: Task): ChatRequest["responseFormat"] =>
  answer && { name: "answer", schema: jsonSchemaOf(answer, "The task's answer") };

/** The default agent: calls the model and runs its tool calls, until it replies in text or calls a final tool. */
export function toolAgent(responseFormat?: ChatRequest["responseFormat"]): Agent {
  return (episode) => {
    const { messages, signal } = episode;
    const specs = toolSpecs(episode.tools);
    const tools = specs.length > 0 ? specs : undefined;
    return async () => {
      while (!signal.aborted) {
        const { message, finish } = await episode.chat({ messages: [...messages], tools, responseFormat });
        messages.push(message);
        // A call that was cut off may still parse, with half an argument, so it is not run.
        if (finish === "length") return episode.end({ stop: "max_tokens" });
        if (!message.toolCalls?.length) return;

        const outcomes = await runToolCalls(episode.tools, message.toolCalls, signal);
        messages.push(...outcomes.map((outcome) => outcome.message));
        const last = outcomes.find((outcome) => outcome.final);
        if (last) return episode.end({ stop: "answered", answer: last.message.content, output: last.final?.input });
      }
    };
  };
}
