import { UsageError } from "../core/errors.js";

const BUILT_IN: Record<string, string> = {
  expert:
    "You know this service well. You say exactly what you want, in the service's own terms, and you supply the " +
    "details that the current step needs without being asked. You take your requests one step at a time.",
  "non-expert":
    "You are new to this service and write casually. Your requests are vague and you do not know the proper terms. " +
    "You always leave some needed detail out, and give it only once the agent asks for it.",
};

/** A built-in persona's name however it is spelled (`nonexpert`, `Non_Expert`), or else the text as it was given. */
export function personaName(persona: string): string {
  const letters = (text: string): string => text.toLowerCase().replace(/[\s_-]/g, "");
  return Object.keys(BUILT_IN).find((name) => letters(name) === letters(persona)) ?? persona;
}

/** How a persona behaves. One word that names none is taken for a slip, since it would describe next to nothing. */
export function describePersona(persona: string): string {
  const name = typeof persona === "string" ? personaName(persona).trim() : "";
  if (Object.hasOwn(BUILT_IN, name)) return BUILT_IN[name] as string;
  if (!/^[\w./-]*$/.test(name)) return name;
  throw new UsageError(
    `There is no persona ${JSON.stringify(persona)}. Choose expert or non-expert, or describe one in a sentence.`,
  );
}
