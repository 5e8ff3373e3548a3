import type { ChatTemplate } from "./template.js";
import type { Vocabulary } from "./vocabulary.js";

export interface Thinking {
  /** The markup that comes before the rest of a reply. */
  write(reasoning?: string): string;
  read(markup: string): { reasoning: string; rest: string };
}

/** Writes and reads the `<think>` block of a model whose template has one. For other models the tags are text. */
export function thinkingOf({ thinking, emptyThought }: ChatTemplate, vocabulary: Vocabulary): Thinking {
  const open = vocabulary.tag("<think>");
  const close = vocabulary.tag("</think>");
  return {
    write(reasoning = "") {
      if (thinking === "none" || (thinking === "optional" && !reasoning && !emptyThought)) return "";
      return `${thinking === "opened" ? "" : `${open}\n`}${vocabulary.shield(reasoning.trim())}\n${close}\n\n`;
    },
    read(markup) {
      const thinks = thinking === "opened" || (thinking === "optional" && markup.trimStart().startsWith(open));
      if (!thinks) return { reasoning: "", rest: markup };
      const [thought = "", ...rest] = markup.split(close);
      return { reasoning: vocabulary.reveal(thought.replace(open, "")).trim(), rest: rest.join(close) };
    },
  };
}
