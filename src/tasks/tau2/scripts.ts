import type { User } from "../../core/episode.js";
import type { Script } from "../../core/script.js";
import { callsIn } from "./checks.js";
import { TRANSFER_TOOL } from "./domain.js";
import type { Tau2Example } from "./examples.js";

const MAX_CONFIRMATIONS = 4;
const OPENING = 'Hello. Here are my notes for this call, in which "you" means me.';
const CONFIRMATION = "Yes, if that fits my notes, go ahead. They hold all that I know.";

/** A customer who needs no model: it hands over its whole scenario, says yes while it is asked, and then leaves. */
export const scriptedCustomer: User<Tau2Example> = ({ example, messages }) => {
  let said = 0;
  return async () => {
    if (said++ === 0) return { content: `${OPENING}\n\n${example.scenario}` };
    const transferred = callsIn(messages).some(({ name }) => name === TRANSFER_TOOL);
    if (transferred || !awaitsAnswer(messages.at(-1)?.content ?? "")) return null;
    return { content: CONFIRMATION, last: said > MAX_CONFIRMATIONS };
  };
};

/** The closing "Is there anything else?" is no question that a yes would help with. */
const awaitsAnswer = (reply: string): boolean =>
  reply
    .split(/(?<=[.?!\n])/)
    .some((sentence) => /\?|\bconfirm\b|\byes\b/i.test(sentence) && !/anything else/i.test(sentence));

/** Makes the reference calls, one at a time, and then says what must be said. */
export const solve: Script<Tau2Example> = ({ example, turn }) => {
  const action = example.actions[turn];
  if (action) return { tool: action.name, input: action.arguments };
  const facts = example.communicate.length > 0 ? ` For your records: ${example.communicate.join("; ")}.` : "";
  return `I have done what the policy allows.${facts}`;
};
