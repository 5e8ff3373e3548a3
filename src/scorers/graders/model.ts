import { z } from "zod";
import { requireRole } from "../../core/meter.js";
import type { Model, Models } from "../../core/model.js";
import type { Schema } from "../../core/schema.js";
import { askJudge, FENCE_RULE, fence } from "../judge-call.js";
import { fillTemplate, textOf } from "../template.js";
import type { Grader, GraderInput } from "./grader.js";
import type { SpecOf } from "./spec.js";

type ModelSpec = SpecOf<"score_model" | "label_model">;

// The shape that OpenAI's own service asked for, which existing grader prompts often describe.
const scoreVerdict = z.object({
  steps: z.array(z.object({ description: z.string(), conclusion: z.string() })),
  result: z.number(),
});

export const modelGrader = (spec: ModelSpec): Grader => ({
  usesModel: true,
  check: (_item, models) => void judgeFor(spec, models),
  ...(spec.type === "score_model" ? scoreModel(spec) : labelModel(spec)),
});

/** A configured judge wins, since the model that a saved grader names may have been retired. */
const judgeFor = ({ model }: ModelSpec, models: Models): Model =>
  models.role("judge") ?? (model ? models.named(model) : requireRole(models, "judge"));

function scoreModel(spec: SpecOf<"score_model">): Grader {
  const [low, high] = spec.range ?? [0, 1];
  const form = `Reply in JSON with "steps", your reasoning as a short list of entries that each have a "description" \
and a "conclusion", and then "result": the score, a number from ${low} to ${high}.`;
  return {
    range: [low, high],
    async grade(input) {
      const { steps, result } = await ask(spec, input, form, scoreVerdict);
      const value = Math.min(high, Math.max(low, result));
      const lines = steps.map(({ description, conclusion }) => `${description}: ${conclusion}`);
      if (value !== result) lines.push(`The judge gave ${result}, which is outside the range and counts as ${value}.`);
      return { value, reason: lines.join("\n") };
    },
  };
}

function labelModel(spec: SpecOf<"label_model">): Grader {
  const verdict = z.object({ reasoning: z.string(), label: z.enum(spec.labels) });
  const form = `Reply in JSON with "reasoning", a few sentences, and then "label": one of ${JSON.stringify(spec.labels)}.`;
  return {
    range: [0, 1],
    binary: true,
    async grade(input) {
      const { reasoning, label } = await ask(spec, input, form, verdict);
      return { value: Number(spec.passing_labels.includes(label)), reason: reasoning, details: { label } };
    },
  };
}

function ask<Verdict>(spec: ModelSpec, input: GraderInput, form: string, schema: Schema<Verdict>): Promise<Verdict> {
  const messages = spec.input.map(({ role, content }) => ({
    role,
    content: fillTemplate(content, (variable) => {
      const text = textOf(variable, input, spec.where);
      return variable.namespace === "sample" ? fence("sample", text) : text;
    }),
  }));
  // Some chat templates take one system message only, so ours joins the grader's own.
  const [first] = messages;
  const opening = first?.role === "system" || first?.role === "developer" ? messages.shift()?.content : undefined;
  const instructions = [opening, FENCE_RULE, form].filter(Boolean).join("\n\n");
  const params = spec.sampling_params;
  return askJudge({
    model: judgeFor(spec, input.models),
    name: spec.type,
    // Some providers refuse a request with no user message.
    ...(messages.length > 0 ? { instructions, messages } : { messages: [{ role: "user", content: instructions }] }),
    schema,
    seed: params?.seed ?? undefined,
    sampling: {
      temperature: params?.temperature ?? 0,
      topP: params?.top_p ?? undefined,
      maxTokens: params?.max_completions_tokens ?? params?.max_completion_tokens ?? undefined,
      reasoningEffort: params?.reasoning_effort ?? undefined,
    },
    signal: input.signal,
  });
}
