import { table } from "../system/table.js";
import type { ColumnSummary } from "./summary.js";
import { type StoredVersion, versionName } from "./versions.js";

const UNITS: Record<string, string> = { text: " characters", list: " items" };

export function formatVersions(versions: StoredVersion[]): string {
  if (versions.length === 0) return "No data set is stored. Add one with `rollgym data add <file>`.";
  const rows = versions.map((one) => [
    versionName(one),
    one.count,
    one.split ?? "",
    one.created.slice(0, 10),
    one.source,
  ]);
  return table([["version", "rows", "split", "added", "from"], ...rows], { right: [1] });
}

export function formatVersion(version: StoredVersion, rows: unknown[] = []): string {
  const { count, source, sample, columns } = version;
  const sampled = sample ? `, a sample of ${sample.of} with seed ${sample.seed}` : "";
  const described = columns.map((column) => [column.name, column.type, column.missing, spreadOf(column)]);
  return [
    `${versionName(version)}: ${count} ${count === 1 ? "row" : "rows"} from ${source}${version.except ? `, except those in ${version.except}` : ""}${sampled}`,
    table([["column", "type", "missing", "values"], ...described], { right: [2] }),
    ...rows.map((row) => shortened(JSON.stringify(row), 600)),
  ].join("\n\n");
}

function spreadOf({ type, values, min, mean, max }: ColumnSummary): string {
  if (values) return shortened(values.map(([value, count]) => `${value} (${count})`).join(", "), 100);
  if (mean === undefined) return "";
  const [low, middle, high] = [min, mean, max].map((value = 0) => Number(value.toFixed(2)));
  return `${low} to ${high}${UNITS[type] ?? ""}, mean ${middle}`;
}

const shortened = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length)}…` : text);
