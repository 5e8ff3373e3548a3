import { warn } from "../../system/progress.js";
import type { HttpError } from "../http/retry.js";
import { fieldsOf } from "../json-value.js";
import type { Body } from "./wire.js";

/** Models disagree on which parameters they take, and a deployment's name tells nothing, so refusals teach us. */
export interface Parameters {
  /** The body as this model is known to take it. */
  fit(body: Body): Body;
  /** Whether the refusal names a parameter that `fit` will now mend. */
  learn(refusal: HttpError, sent: Body): boolean;
}

const FIXED_SAMPLING = /^(ft:)?(o\d|gpt-5(?![.\d]|-chat))/;
const REJECTION =
  /unsupported|not support|unrecognized|unknown (name|field|parameter)|extra_forbidden|not permitted|deprecated|may only be set|cannot both/i;
const RENAMED: Record<string, string> = { max_tokens: "max_completion_tokens", max_completion_tokens: "max_tokens" };
const OPTIONAL = ["top_p", "temperature", "seed", "reasoning_effort"];

export function createParameters(id: string, model: string): Parameters {
  const refused = new Set(FIXED_SAMPLING.test(model) ? ["temperature", "top_p"] : []);
  const warned = new Set(["seed"]);

  return {
    fit(body) {
      if (refused.size === 0) return body;
      const fitted = { ...body };
      for (const name of refused) {
        if (fitted[name] === undefined) continue;
        if (name === "response_format") fitted[name] = relaxed(fitted[name]);
        else {
          const other = RENAMED[name];
          if (other) fitted[other] = fitted[name];
          else if (!warned.has(name)) warn(`${id} does not take ${name}, so it runs with its own default.`);
          warned.add(name);
          fitted[name] = undefined;
        }
      }
      return fitted;
    },
    learn({ status, body }, sent) {
      if (status !== 400 && status !== 422) return false;
      const name = isStrict(sent) && /invalid schema/i.test(body) ? "response_format" : rejectedIn(body, sent);
      if (!name || refused.has(RENAMED[name] ?? "")) return false;
      refused.add(name);
      return true;
    },
  };
}

function rejectedIn(refusal: string, sent: Body): string | undefined {
  if (!REJECTION.test(refusal)) return undefined;
  const isNamed = (name: string): boolean => sent[name] !== undefined && new RegExp(`\\b${name}\\b`).test(refusal);
  // A model that takes an effort but not this one is the user's to hear about.
  const isWrongEffort = /unsupported.value/i.test(refusal) && isNamed("reasoning_effort");
  return isWrongEffort ? undefined : [...Object.keys(RENAMED), ...OPTIONAL].find(isNamed);
}

const isStrict = (body: Body): boolean => fieldsOf(fieldsOf(body.response_format).json_schema).strict === true;

const relaxed = (format: unknown): unknown => ({
  ...fieldsOf(format),
  json_schema: { ...fieldsOf(fieldsOf(format).json_schema), strict: false },
});
