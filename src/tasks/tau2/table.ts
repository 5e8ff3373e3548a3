import { isDeepStrictEqual } from "node:util";

/** One rollout's view of a table. All rollouts share the original records; one is copied only when it is edited. */
export class Table<Item> {
  readonly #original: ReadonlyMap<string, Item>;
  readonly #saved = new Map<string, Item>();
  readonly #drafts = new Map<string, Item>();
  readonly #notFound: (id: string) => string;

  constructor(original: ReadonlyMap<string, Item>, notFound: (id: string) => string) {
    this.#original = original;
    this.#notFound = notFound;
  }

  has(id: string): boolean {
    return this.#drafts.has(id) || this.#saved.has(id) || this.#original.has(id);
  }

  /** A record that may be shared, so it must not be changed. */
  get(id: string): Readonly<Item> {
    const item = this.#drafts.get(id) ?? this.#committed(id);
    if (item === undefined) throw new Error(this.#notFound(id));
    return item;
  }

  /** The original records as they are now, in the file's order. No tool searches a table that it can add to. */
  all(): Readonly<Item>[] {
    return Array.from(this.#original.keys(), (id) => this.get(id));
  }

  /** A private copy to change. It counts from the next `commit`. */
  edit(id: string): Item {
    const draft = this.#drafts.get(id) ?? (structuredClone(this.get(id)) as Item);
    this.#drafts.set(id, draft);
    return draft;
  }

  add(id: string, item: Item): void {
    this.#drafts.set(id, item);
  }

  /** Keeps the edits, and gives the ids of the records that they really changed. */
  commit(): string[] {
    const changed = [...this.#drafts].filter(([id, draft]) => !isDeepStrictEqual(draft, this.#committed(id)));
    for (const [id, draft] of changed) this.#saved.set(id, draft);
    this.#drafts.clear();
    return changed.map(([id]) => id);
  }

  rollBack(): void {
    this.#drafts.clear();
  }

  /** The records that differ from the original ones. */
  changes(): [string, Item][] {
    return [...this.#saved].filter(([id, item]) => !isDeepStrictEqual(item, this.#original.get(id)));
  }

  #committed(id: string): Item | undefined {
    return this.#saved.get(id) ?? this.#original.get(id);
  }
}

/** Looks up a key that a model wrote, which may well be "constructor". */
export function entry<Value>(record: Record<string, Value>, key: string, notFound: string): Value {
  if (!Object.hasOwn(record, key)) throw new Error(notFound);
  return record[key] as Value;
}
