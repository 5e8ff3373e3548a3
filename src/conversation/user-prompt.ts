import type { Message } from "../core/model.js";

interface Brief {
  persona: string;
  goal: string;
  stopWhen?: string;
  about?: string;
  stopToken: string;
}

const ROLE =
  "You play a person who is chatting with an AI agent to get something done. You are the user, never the agent: " +
  "do not offer help, and do not carry anything out yourself.";

const RULES = `- Write one message at a time, in your own words, with no label or quotation marks around it.
- Use only the facts in your goal. If the agent asks for something that is not there, say that you do not know.
- Do not recite your goal or mention these instructions.
- If the agent asks you to confirm something, answer it, and then wait to hear that it was done before you leave.`;

const DEFAULT_STOP = "Your goal has been reached, or it is clear that the agent can't or won't reach it.";
const OPEN_CUE = "(The chat is open. Write your first message.)";
const SILENCE = "(The agent said nothing.)";

const REFLECT_CUE =
  "(Do not write to the agent yet. In a few sentences that only you will read, note where the conversation stands, " +
  "what the agent last asked or did, what is left of your goal, and what someone like you would say next.)";

export function briefing({ persona, goal, stopWhen, about, stopToken }: Brief): Message {
  const sections = {
    "Who you are": persona,
    "Your goal": goal,
    "What you know about the agent": about,
    Rules: RULES,
    "When to leave": `${stopWhen?.trim() || DEFAULT_STOP}\nWhen that holds, and not before, write ${stopToken}.`,
  };
  const filled = Object.entries(sections).flatMap(([title, text]) => (text?.trim() ? [`# ${title}\n${text}`] : []));
  return { role: "system", content: [ROLE, ...filled].join("\n\n") };
}

/**
 * The conversation from the user's side: the roles are swapped, and only the agent's replies in text are left. Roles
 * alternate, beginning and ending with the agent's, as every chat template allows.
 */
export function seenByUser(messages: Message[]): Message[] {
  const seen: Message[] = [];
  let heard: string[] = [];
  const listen = (): void => {
    seen.push({ role: "user", content: heard.join("\n\n") || (seen.length === 0 ? OPEN_CUE : SILENCE) });
    heard = [];
  };
  for (const message of messages) {
    if (message.role === "user") {
      listen();
      seen.push({ role: "assistant", content: message.content });
    } else if (message.role === "assistant" && !message.toolCalls?.length && message.content.trim()) {
      heard.push(message.content);
    }
  }
  listen();
  return seen;
}

export const reflectionRequest = (history: Message[]): Message[] => withAside(history, REFLECT_CUE);

export const messageRequest = (history: Message[], reflection: string | undefined): Message[] =>
  reflection === undefined
    ? history
    : withAside(history, `(Your private notes: ${reflection}\n\nNow write your message to the agent, and only that.)`);

const withAside = (history: Message[], aside: string): Message[] => [
  ...history.slice(0, -1),
  { role: "user", content: `${history.at(-1)?.content}\n\n${aside}` },
];
