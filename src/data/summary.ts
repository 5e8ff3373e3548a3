const MAX_DISTINCT = 20;
const MAX_COLUMNS = 200;

export interface ColumnSummary {
  name: string;
  /** `text`, `number`, `boolean`, `list` or `object`; several joined by " or ". */
  type: string;
  /** Rows in which it is absent, null or empty. */
  missing: number;
  /** Of the numbers themselves, of the characters in text, or of the items in lists. */
  min?: number;
  mean?: number;
  max?: number;
  /** For a column of at most twenty short values, such as labels: each with its count, commonest first. */
  values?: [value: string, count: number][];
}

interface Tally {
  types: Set<string>;
  present: number;
  sizes: { count: number; sum: number; min: number; max: number };
  values: Map<string, number> | undefined;
}

/** Gathers statistics of each column in constant memory. */
export function summarizer(): { add(row: Record<string, unknown>): void; columns(): ColumnSummary[] } {
  const tallies = new Map<string, Tally>();
  let rows = 0;
  return {
    add(row) {
      rows++;
      for (const [name, value] of Object.entries(row)) {
        if (!tallies.has(name) && tallies.size < MAX_COLUMNS) {
          const sizes = { count: 0, sum: 0, min: Infinity, max: -Infinity };
          tallies.set(name, { types: new Set(), present: 0, sizes, values: new Map() });
        }
        const tally = tallies.get(name);
        if (tally && value !== undefined && value !== null && value !== "") count(tally, value);
      }
    },
    columns: () =>
      [...tallies].map(([name, { types, present, sizes, values }]) => ({
        name,
        type: [...types].join(" or ") || "empty",
        missing: rows - present,
        ...(types.size === 1 && sizes.count > 0 && { min: sizes.min, mean: sizes.sum / sizes.count, max: sizes.max }),
        ...(values && values.size < present && { values: [...values].sort((a, b) => b[1] - a[1]) }),
      })),
  };
}

function count(tally: Tally, value: unknown): void {
  tally.present++;
  tally.types.add(Array.isArray(value) ? "list" : typeof value === "string" ? "text" : typeof value);
  const size = typeof value === "string" || Array.isArray(value) ? value.length : value;
  if (typeof size === "number") {
    const { count, sum, min, max } = tally.sizes;
    tally.sizes = { count: count + 1, sum: sum + size, min: Math.min(min, size), max: Math.max(max, size) };
  }
  const label = typeof value === "object" ? undefined : String(value);
  if (label !== undefined) tally.values?.set(label, (tally.values.get(label) ?? 0) + 1);
  if (label === undefined || label.length > 60 || (tally.values?.size ?? 0) > MAX_DISTINCT) tally.values = undefined;
}
