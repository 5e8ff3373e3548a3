export type Query = Record<string, string | undefined>;

/** A path with its query in one fixed spelling, so that a report can store each answer under its request. */
export function requestKey(path: string, query: Query = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]));
  search.sort();
  return search.size > 0 ? `${path}?${search}` : path;
}
