import type { Message } from "../../core/model.js";

/** A conversation by turns, without its system prompt. A turn is what the user says and all the agent does about it. */
export function turnsOf(messages: Message[]): Message[][] {
  const spoken = messages.filter(({ role }) => role !== "system" && role !== "developer");
  const starts = spoken.flatMap(({ role }, at) => (role === "user" && spoken[at - 1]?.role !== "user" ? [at] : []));
  // An agent's greeting belongs to the first turn.
  return starts.map((start, turn) => spoken.slice(turn === 0 ? 0 : start, starts[turn + 1]));
}
