import { UsageError } from "../core/errors.js";
import { suggest } from "../core/suggest.js";
import { asText } from "./fields.js";

export interface TemplateValues {
  /** The data row. */
  item: unknown;
  /** What the model gave. A prompt has none. */
  sample?: unknown;
}

/** A variable that has no value. */
export class MissingVariable extends UsageError {
  constructor(
    readonly namespace: string,
    readonly variable: string,
    message: string,
  ) {
    super(message);
  }
}

export interface Variable {
  /** As it was written, braces included. */
  text: string;
  namespace: string;
  /** Undefined where what follows the namespace is no path. */
  path: string[] | undefined;
}

// Braces around anything but a name, such as an example of JSON, are plain text.
const VARIABLE = /\{\{\s*([A-Za-z_]\w*)((?:[.[][^{}\n]*)?\s*)\}\}/g;
const STEP = /\.([^.[\]]+)|\[\s*(?:(\d+)|"([^"]*)"|'([^']*)')\s*\]/gy;

function variableOf(text: string, namespace: string, rest: string): Variable {
  const steps = [...rest.trimEnd().matchAll(STEP)];
  const whole = steps.map(([step]) => step).join("") === rest.trimEnd();
  return { text, namespace, path: whole ? steps.map((step) => step.slice(1).join("")) : undefined };
}

export const variablesIn = (template: string): Variable[] =>
  [...template.matchAll(VARIABLE)].map(([text, namespace = "", rest = ""]) => variableOf(text, namespace, rest));

/**
 * Fills in `{{ item.path }}` and `{{ sample.path }}`. Text goes in as it is and anything else as JSON. There is one
 * pass, so braces in the data stay text. A variable with no value throws a `UsageError` that starts with `where`.
 */
export function renderTemplate(template: string, values: TemplateValues, where = "The template"): string {
  return fillTemplate(template, (variable) => textOf(variable, values, where));
}

export const fillTemplate = (template: string, fill: (variable: Variable) => string): string =>
  template.replace(VARIABLE, (text, namespace, rest) => fill(variableOf(text, namespace, rest)));

export function textOf({ text, namespace, path }: Variable, values: TemplateValues, where: string): string {
  if (namespace !== "item" && namespace !== "sample") {
    // A lone word in braces may be meant as text, unless a column has that name.
    const isColumn = keyIn(values.item, namespace, true) !== undefined;
    if (path?.length === 0 && !isColumn) return text;
    const mend = isColumn ? `Write ${text.replace(namespace, `item.${namespace}`)}.` : "Start it with item or sample.";
    throw new UsageError(`${where} uses ${text}, which is no variable. ${mend}`);
  }
  if (!path) throw new UsageError(`${where} uses ${text}, which is no path. Write one like {{ item.tags[0].name }}.`);
  if (namespace === "sample" && values.sample === undefined) {
    throw new UsageError(`${where} uses ${text}, but only a grader can see the model's output.`);
  }
  let value = values[namespace];
  for (const [depth, step] of path.entries()) {
    const key = keyIn(value, step, namespace === "item" && depth === 0);
    if (key === undefined) {
      const owner = [namespace, ...path.slice(0, depth)].join(".");
      const known = isRecord(value) && !Array.isArray(value) ? ` ${suggest(step, Object.keys(value))}` : "";
      throw new MissingVariable(namespace, text, `${where} uses ${text}, but ${owner} has no "${step}".${known}`);
    }
    value = (value as Record<string, unknown>)[key];
  }
  return asText(value);
}

const isRecord = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** The case of a column's header does not matter, as long as only one column fits. */
function keyIn(value: unknown, name: string, anyCase: boolean): string | undefined {
  if (!isRecord(value)) return undefined;
  if (Object.hasOwn(value, name) && value[name] !== undefined) return name;
  if (!anyCase) return undefined;
  const alike = Object.keys(value).filter((key) => key !== name && key.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}
