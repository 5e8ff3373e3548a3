import type { User } from "../core/episode.js";
import { UsageError } from "../core/errors.js";

/** A message, or a function that makes one from the agent's last reply. Null ends the conversation. */
type Line = string | ((reply: string) => string | null);

/** A user who needs no model: it says its lines in order, whatever the agent replies, and then leaves. */
export function scriptedUser<Row, State>(
  script: readonly Line[] | ((example: Row, state: State) => readonly Line[]),
): User<Row, State> {
  if (typeof script !== "function") checked(script);
  return ({ example, state, messages }) => {
    const lines = [...(typeof script === "function" ? checked(script(example, state)) : script)];
    return async () => {
      const line = lines.shift();
      const last = messages.at(-1);
      const content = typeof line === "function" ? line(last?.role === "assistant" ? last.content : "") : line;
      return content === null || content === undefined ? null : { content };
    };
  };
}

function checked(lines: readonly Line[]): readonly Line[] {
  const isLine = (line: unknown): boolean => typeof line === "string" || typeof line === "function";
  if (Array.isArray(lines) && lines.length > 0 && lines.every(isLine)) return lines;
  throw new UsageError(
    `scriptedUser() needs a list of one or more messages. It got ${JSON.stringify(lines)?.slice(0, 200)}. Check the column names in the data.`,
  );
}
