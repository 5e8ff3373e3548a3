import { messageOf } from "../../core/errors.js";
import { parseJson } from "../../data/json.js";
import { readText } from "../../data/text.js";
import type { Domain, Tables } from "./domain.js";
import { DOMAINS, type DomainName } from "./domains.js";
import { checked } from "./files.js";
import { pythonJson } from "./python.js";

export interface Action {
  name: string;
  arguments: Record<string, unknown>;
}

/** A call that changed the database. */
export interface Write extends Action {
  /** What it changed, as `table/id`. */
  records: string[];
}

/** What is stored of a rollout's database. */
export interface Outcome {
  /** Each record that differs from the initial database, whole, by `table/id`. */
  changed: Record<string, unknown>;
  writes: Write[];
}

/** One rollout's database. */
export interface World {
  /** Runs a tool on checked input and gives its output. A call that throws has changed nothing. */
  call(name: string, input: unknown): string;
  outcome(): Outcome;
}

/** Reads a database once, and gives a function that opens a fresh world on it without copying anything. */
export function readWorld(name: DomainName, path: string): () => World {
  const domain = DOMAINS[name];
  // JavaScript would sort keys that are numbers, and with them a product's variants. A space keeps them in order.
  const text = readText(path).replace(/"(\d+"\s*:)/g, '" $1');
  const open = checked(domain.database, parseJson(text, path), path, `tau2's ${name} database`);
  return () => createWorld(domain, open());
}

function createWorld(domain: Domain, database: Tables): World {
  const tables = Object.entries(database);
  const writes: Write[] = [];
  return {
    call(name, input) {
      try {
        const result = toolOf(domain, name).run(input, database);
        const records = tables.flatMap(([table, items]) => items.commit().map((id) => `${table}/${id}`));
        if (records.length > 0) writes.push({ name, arguments: input as Action["arguments"], records });
        return typeof result === "string" ? result : pythonJson(result, domain.isFloat);
      } finally {
        for (const [, items] of tables) items.rollBack();
      }
    },
    outcome() {
      const changed = tables.flatMap(([table, items]) => items.changes().map(([id, item]) => [`${table}/${id}`, item]));
      return { changed: Object.fromEntries(changed), writes: [...writes] };
    },
  };
}

function toolOf({ tools }: Domain, name: string): Domain["tools"][string] {
  const found = Object.hasOwn(tools, name) ? tools[name] : undefined;
  if (!found) throw new Error(`there is no tool "${name}"`);
  return found;
}

export interface Target extends Outcome {
  /** The reference actions that fail, by their place in the list. tau2 passes over them, and so the target does. */
  failed: { index: number; error: string }[];
}

/** The state that a task's reference actions lead to. */
export function targetOf(domain: DomainName, world: World, actions: Action[]): Target {
  const failed = actions.flatMap(({ name, arguments: input }, index) => {
    try {
      world.call(name, toolOf(DOMAINS[domain], name).input.parse(input));
      return [];
    } catch (error) {
      return [{ index, error: messageOf(error) }];
    }
  });
  return { ...world.outcome(), failed };
}
