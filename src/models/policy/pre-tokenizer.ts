/** The pattern that a `ByteLevel` step splits by. Unicode's white space has U+0085 and not U+FEFF, unlike `\s`. */
const GPT2_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
  .replaceAll("\\s", "\\p{White_Space}")
  .replaceAll("\\S", "\\P{White_Space}");

const split = (pattern: string) => ({ type: "Split", pattern: { Regex: pattern }, behavior: "Isolated" });
const sequence = (...pretokenizers: unknown[]) => ({ type: "Sequence", pretokenizers });

/** A tokenizer's splitting steps, changed so that the JavaScript library cuts text where transformers does. */
export function splitAsPython(steps: unknown, tokenizerClass: unknown): unknown {
  // transformers builds this class's steps itself and leaves `Digits` out, which shows in white space before a number.
  const ignoresDigits = /^GPT2Tokenizer/.test(String(tokenizerClass));
  return JSON.parse(JSON.stringify(steps ?? null), (_key, step) => {
    if (step?.type === "Digits") {
      // The library's own step knows only 0 to 9, and not "½" or "²".
      return ignoresDigits ? sequence() : split(step.individual_digits ? "\\p{N}" : "\\p{N}+");
    }
    if (step?.type === "ByteLevel" && step.use_regex !== false && !step.add_prefix_space) {
      return sequence(split(GPT2_WORDS), { ...step, use_regex: false });
    }
    return step;
  });
}
