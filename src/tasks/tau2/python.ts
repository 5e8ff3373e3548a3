// tau2's tools are Python, and recorded runs hold their output. Replaying one needs numbers and JSON spelt the same way.

/** Says whether a number in a record is a float, which Python writes as `88.0`. */
export type IsFloat = (key: string, record: object) => boolean;

/** Python's `repr` of a float. */
export function floatText(value: number): string {
  const size = Math.abs(value);
  if (size === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  if (size >= 1e16 || size < 1e-4) return value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** Python's `round(value, 2)`. It differs from `toFixed` only on exact ties, which are the odd eighths. */
export function roundCents(value: number): number {
  const isTie = Math.abs(value * 8) % 2 === 1;
  return isTie ? (2 * Math.round(value * 50)) / 100 : Number(value.toFixed(2));
}

/** Python's `json.dumps`. A Map is written as an object, and keeps an order that integer keys would lose in one. */
export function pythonJson(value: unknown, isFloat: IsFloat): string {
  if (typeof value === "string") return asciiString(value);
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map((item) => pythonJson(item, isFloat)).join(", ")}]`;
  const entries: [string, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const fields = entries.map(([key, item]) => {
    const text = typeof item === "number" && isFloat(key, value) ? floatText(item) : pythonJson(item, isFloat);
    return `${asciiString(key)}: ${text}`;
  });
  return `{${fields.join(", ")}}`;
}

const asciiString = (text: string): string =>
  JSON.stringify(text).replace(/[\u007f-\uffff]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
