import type { Datum, Loss, SampleRequest } from "../core/engine.js";
import { UsageError } from "../core/errors.js";

// JSON would turn NaN into null and carry any shape, so requests are checked before they leave.

export function check(holds: boolean, message: string): void {
  if (!holds) throw new UsageError(message);
}

export const isCount = (value: number): boolean => Number.isSafeInteger(value) && value > 0;

export function checkSample({ prompt, maxTokens, temperature, topP = 1 }: SampleRequest): void {
  check(prompt.length > 0 && prompt.every(Number.isSafeInteger), "A prompt must be one or more token ids.");
  check(isCount(maxTokens), `maxTokens must be a whole number above 0, not ${maxTokens}.`);
  check(Number.isFinite(temperature) && temperature >= 0, `The temperature must be 0 or more, not ${temperature}.`);
  check(topP >= 0 && topP <= 1, `topP must be from 0 to 1, not ${topP}.`);
}

export function checkData(data: Datum[], loss?: Loss): void {
  data.forEach(({ tokens, weights, logprobs, alternatives = [] }, index) => {
    const name = `Sequence ${index}`;
    check(tokens.every(Number.isSafeInteger), `${name} has a token id that is not a whole number.`);
    check(weights.length === tokens.length, `${name} has ${tokens.length} tokens and ${weights.length} weights.`);
    check(weights.every(Number.isFinite), `${name} has a weight that is not finite.`);
    check(!weights[0], `${name} has a weight on its first token, which nothing predicts.`);
    check(
      alternatives.every(
        ({ position, token, weight }) => weights[position] && Number.isSafeInteger(token) && Number.isFinite(weight),
      ),
      `${name} has an alternative that lacks a token id or a weight, or whose position has no weight.`,
    );
    if (!loss || loss.name === "cross_entropy") return;
    const complete = weights.every((weight, at) => weight === 0 || Number.isFinite(logprobs?.[at]));
    check(complete, `${name} lacks the sampler's log-probabilities, which the ${loss.name} loss needs.`);
  });
}
