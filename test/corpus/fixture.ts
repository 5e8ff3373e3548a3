import { join } from "node:path";
import { jsonl, tempFolder } from "../support/folders.js";

const MACHINES = "pump valve boiler turbine compressor heater filter winch crane furnace".split(" ");
const COLOURS = "blue green amber violet scarlet grey teal black white orange".split(" ");

export const passageOf = (index: number) =>
  `The ${MACHINES[index]} in hall ${index + 1} was painted ${COLOURS[index]} during the last overhaul of the plant, which took a week.`;

export const QUESTIONS = MACHINES.flatMap((machine, index) => [
  { question: `What colour is the ${machine}?`, answer: COLOURS[index], passage: passageOf(index) },
  { question: `Which hall holds the ${machine}?`, answer: `hall ${index + 1}`, passage: passageOf(index) },
]);

/** Ten short documents with two questions each, and the task's options for them. */
export function plant() {
  const files = Object.fromEntries(MACHINES.map((machine, index) => [`docs/${machine}.md`, passageOf(index)]));
  const folder = tempFolder({ ...files, "questions.jsonl": jsonl(QUESTIONS) });
  return { folder, options: { docs: join(folder, "docs"), questions: join(folder, "questions.jsonl") } };
}
