/** One row of a data set. */
export interface Example<Row = unknown> {
  /** The row's `id` column as text, else a hash of the row. */
  id: string;
  /** The row, after the task's schema has parsed it. */
  row: Row;
}

/**
 * Where a split's rows come from: a path relative to the task's file, a stored version (`name:v1`), a data set on the
 * hub, the rows themselves, or a function that gives them. The function is called again for every pass over the rows.
 */
export type DataSource =
  string | readonly unknown[] | (() => Iterable<unknown> | AsyncIterable<unknown> | Promise<Iterable<unknown>>);

/** What a run records about the data that it used. */
export interface DataVersion {
  /** The path or name, for people. A stored version is named exactly, never as `latest`. */
  source: string;
  hash: string;
  count: number;
}

/** A split whose rows have all been checked. */
export interface Dataset extends DataVersion {
  examples(): AsyncIterable<Example>;
}
