import { basename, extname, join } from "node:path";
import { z } from "zod";
import { messageOf, UsageError } from "../core/errors.js";
import type { JsonSchema, ToolSpec } from "../core/model.js";
import type { Schema } from "../core/schema.js";
import type { Tool, Tools } from "../core/tool.js";
import { isRecord } from "../data/json.js";
import { toToolSpecs } from "../data/messages.js";
import { shownPath } from "../data/source.js";
import { readJson } from "../data/text.js";
import { warn } from "../system/progress.js";
import { entriesIn } from "./folder.js";
import { importUserModule, sourceHashes } from "./task-file.js";

export interface FolderTools {
  tools: Tools;
  /** What decides their behaviour: each JSON file's content, and the hashes of each module's sources. */
  versions: Record<string, unknown>;
}

/** The tools of a project's `tools/`: modules that export them, and OpenAI's JSON descriptions. */
export async function loadTools(folder: string): Promise<FolderTools> {
  const tools = new Map<string, Tool>();
  const versions: Record<string, unknown> = {};
  for (const name of entriesIn(folder)) {
    const path = join(folder, name);
    let found: [string, Tool][] = [];
    if (/\.json$/i.test(name)) {
      const json = readJson(shownPath(path));
      found = describedTools(json, shownPath(path));
      if (found.length > 0) versions[name] = json;
    } else if (/(?<!\.d|\.test)\.m?[jt]s$/.test(name)) {
      found = exportedTools(await importUserModule(path), basename(name, extname(name)));
      versions[name] = sourceHashes(path);
    } else if (name.endsWith(".py")) warn(`${shownPath(path)} is not run. Write the tool in TypeScript, or serve it.`);
    for (const [toolName, tool] of found) {
      if (tools.has(toolName)) throw new UsageError(`${shownPath(path)}: another file has a tool "${toolName}" too.`);
      tools.set(toolName, tool);
    }
  }
  return { tools: Object.fromEntries(tools), versions };
}

/** A tool with nothing behind it. Calling it ends the rollout, and a grader reads the call in `sample.output_tools`. */
export const declaredTool = ({ description, parameters }: ToolSpec): Tool => ({
  description,
  parameters,
  input: z.looseObject({}),
  run: (input) => input,
  final: true,
});

function exportedTools(exports: Record<string, unknown>, fileName: string): [string, Tool][] {
  const isTool = (value: unknown): value is Tool => isRecord(value) && "run" in value;
  const { default: main, ...named } = exports;
  const all = { ...named, ...(isTool(main) ? { [fileName]: main } : isRecord(main) ? main : {}) };
  return Object.entries(all).flatMap(([name, value]) => (isTool(value) ? [[name, value]] : []));
}

function describedTools(json: unknown, path: string): [string, Tool][] {
  const list = [isRecord(json) && Array.isArray(json.tools) ? json.tools : json].flat();
  const isSpec = (item: unknown) =>
    isRecord(item) && ["function", "parameters", "server_url"].some((key) => key in item);
  // Any other JSON is data for the modules beside it.
  if (!list.some(isSpec)) return [];
  return toToolSpecs(list, path).map((spec) => [spec.name, declaredTool(spec)]);
}

/** A file of JSON Schema, bare or inside OpenAI's `response_format`, as a schema that a model is shown unchanged. */
export function loadAnswerSchema(path: string): { schema: Schema; json: JsonSchema } {
  const file = readJson(path);
  const format = isRecord(file) ? (file.json_schema ?? file.format ?? file) : undefined;
  const inner = isRecord(format) ? (format.schema ?? format) : undefined;
  if (!isRecord(inner) || !["type", "properties", "$ref", "anyOf"].some((key) => key in inner)) {
    throw new UsageError(`${path} must hold a JSON Schema, such as {"type": "object", "properties": {…}}.`);
  }
  try {
    const { validate } = z.fromJSONSchema(inner)["~standard"];
    const jsonSchema = { input: () => inner, output: () => inner };
    const props = { version: 1 as const, vendor: "rollgym", validate, jsonSchema };
    return { schema: { "~standard": props }, json: inner };
  } catch (error) {
    throw new UsageError(`${path}: this JSON Schema can't be used: ${messageOf(error)}.`);
  }
}
