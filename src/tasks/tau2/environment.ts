import type { JsonSchema, Message } from "../../core/model.js";
import { jsonSchemaOf } from "../../core/schema.js";
import type { Tool, Tools } from "../../core/tool.js";
import { readText } from "../../data/text.js";
import { DOMAINS, type DomainName } from "./domains.js";
import { type DomainFiles, domainFiles } from "./files.js";
import { type Outcome, readWorld, type World } from "./world.js";

export interface EnvironmentOptions {
  domain: DomainName;
  /** A folder with the domain's files, or a checkout of tau2-bench. By default they are downloaded. */
  data?: string;
  /** Leaves out the policy, and all but the first sentence about each tool. */
  short?: boolean;
  /** The names of the tools to offer. By default, all. */
  tools?: string[];
  /** A longer tool result is cut. */
  maxResultChars?: number;
}

/** The parts of a task that make a tau2 domain. They fit any kind of example, so spread them into `defineTask`. */
export interface Environment {
  setup(): Promise<World>;
  prompt(): Promise<Message[]>;
  tools(context: { state: World }): Tools;
  snapshot(state: World): Outcome;
  version: unknown;
}

const ROLE =
  "You work in customer service. In each turn, either write to the customer or call a tool, never both at once.";

export function tau2Environment(options: EnvironmentOptions): Environment {
  return environmentOver(domainFiles(options.domain, options.data), options);
}

export function environmentOver(files: DomainFiles, options: EnvironmentOptions): Environment {
  const { domain, short, maxResultChars = Number.POSITIVE_INFINITY } = options;
  const offered = Object.entries(DOMAINS[domain].tools)
    .filter(([name]) => options.tools?.includes(name) ?? true)
    .map(([name, { description, input }]): [string, Omit<Tool, "run">] => {
      if (!short) return [name, { description, input }];
      const parameters = withoutDescriptions(jsonSchemaOf(input, name));
      return [name, { description: description.replace(/(?<=\.) .*/, ""), input, parameters }];
    });
  const cut = (text: string): string =>
    text.length > maxResultChars ? `${text.slice(0, maxResultChars)} [cut]` : text;

  let opener: Promise<() => World> | undefined;
  let policy: Promise<string> | undefined;
  return {
    async setup() {
      opener ??= files.path("db.json").then((path) => readWorld(domain, path));
      return (await opener)();
    },
    async prompt() {
      if (short) return [{ role: "system", content: ROLE }];
      policy ??= files.path("policy.md").then((path) => readText(path).trim());
      return [{ role: "system", content: `${ROLE} Keep to this policy.\n\n${await policy}` }];
    },
    tools: ({ state }) =>
      Object.fromEntries(
        offered.map(([name, tool]) => [name, { ...tool, run: (input) => cut(state.call(name, input)) }]),
      ),
    snapshot: (state) => state.outcome(),
    version: files.version,
  };
}

const withoutDescriptions = (schema: JsonSchema): JsonSchema =>
  JSON.parse(JSON.stringify(schema, (key, value: unknown) => (key === "description" ? undefined : value)));
