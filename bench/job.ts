/** One line of the report. */
export interface Figure {
  what: string;
  unit: string;
  ours: number;
  peer?: { name: string; value: number };
}

export interface JobOptions {
  /** An empty folder, removed afterwards. */
  folder: string;
  /** Multiplies the work. At any scale but 1 the peers do not run. */
  scale: number;
  precision: "auto" | "fp32" | "bf16";
  seed: number;
}

export type Job = (options: JobOptions) => Promise<Figure[]>;

/** The CLI has no `auto`: it times the precisions where none is named. */
export const precisionFlags = (precision: JobOptions["precision"]): string[] =>
  precision === "auto" ? [] : ["--precision", precision];

/** A large job is long enough to even out the noise by itself. */
export const roundsAt = (scale: number): number => (scale === 1 ? 3 : 1);

export const quantile = (values: number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))] ?? Number.NaN;

export const median = (values: number[]): number => quantile(values, 0.5);
