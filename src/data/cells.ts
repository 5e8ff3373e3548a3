import { parseJson } from "./json.js";

const PYTHON_TOKEN = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|True|False|None|[()]/gs;
const PYTHON_WORDS: Record<string, string> = { True: "true", False: "false", None: "null", "(": "[", ")": "]" };
const ESCAPES: Record<string, string> = { n: "\n", t: "\t", r: "\r", "\\": "\\", "'": "'", '"': '"' };

/** What a value may have been meant as, likeliest first, for when a schema refuses it as it stands. */
export function readingsOf(value: unknown): unknown[] {
  if (value === undefined) return [null];
  if (value === null) return [undefined];
  if (value === 0 || value === 1) return [String(value), value === 1];
  if (typeof value === "number" || typeof value === "boolean") return [String(value)];
  if (typeof value !== "string") return [];
  const text = value.trim();
  if (text === "" || /^(null|none|nan|n\/a)$/i.test(text)) return [undefined, null];
  const readings = [numberIn(text), booleanIn(text), structureIn(text), text === value ? undefined : text];
  return readings.filter((reading) => reading !== undefined);
}

/** "1,234" is left alone: it is over a thousand in some countries and under two in others. */
export function numberIn(cell: string): number | undefined {
  let text = cell.replace(/^\u2212/, "-").replace(/(?<=\d)[ \u00a0\u202f'’](?=\d{3}\b)/g, "");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(cell)) return undefined;
  if (/^[+-]?[1-9]\d{0,2}((,\d{3}){2,}|(,\d{3})+\.\d+)$/.test(text)) text = text.replaceAll(",", "");
  else if (/^[+-]?[1-9]\d{0,2}((\.\d{3}){2,}|(\.\d{3})+,\d+)$/.test(text)) text = text.replaceAll(".", "");
  text = text.replace(",", ".");
  if (!/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) return undefined;
  const number = Number(text);
  return Number.isFinite(number) && (!/^[+-]?\d+$/.test(text) || Number.isSafeInteger(number)) ? number : undefined;
}

function booleanIn(text: string): boolean | undefined {
  if (/^(true|yes|y|1)$/i.test(text)) return true;
  return /^(false|no|n|0)$/i.test(text) ? false : undefined;
}

/** A list or an object, in JSON or as Python prints it. */
export function structureIn(text: string): unknown {
  if (!/^[[{(]/.test(text)) return undefined;
  return attempt(() => JSON.parse(text) && parseJson(text, "")) ?? attempt(() => parseJson(pythonToJson(text), ""));
}

const pythonToJson = (text: string): string =>
  text
    .replace(PYTHON_TOKEN, (token) => PYTHON_WORDS[token] ?? JSON.stringify(unescapePython(token.slice(1, -1))))
    // NumPy prints an array without commas.
    .replace(/("(?:[^"\\]|\\.)*")(\s+(?="))?/g, (_all, string: string, gap?: string) => (gap ? `${string},` : string));

const unescapePython = (text: string): string =>
  text.replace(/\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)/gs, (all, code: string) =>
    code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? all),
  );

function attempt(parse: () => unknown): unknown {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
