import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { requests } from "../../examples/ai-sdk/requests.js";
import { packageFolder } from "../../src/system/paths.js";
import { cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";

const actions = new Map(
  requests(0, 276).map(({ message, action, order }) => [message, { tool: action, input: { order } }]),
);

/** Makes the right call, and then repeats its result. */
const stub = await openaiStub(({ messages }) => {
  const { role, content } = messages.at(-1);
  if (role === "tool") return content;
  return [actions.get(content) ?? { tool: "count_stock", input: { part: /bolts|hinges|washers/.exec(content)[0] } }];
});

async function scoreOf(example: string, ...flags: string[]) {
  const args = ["eval", join(packageFolder, "examples", example, "task.ts"), "--model", "openai/m", ...flags];
  return (await cliJson(args, { cwd: tempFolder(), env: stub.env })).scores.correct;
}

it.each(["ai-sdk", "openai-sdk", "mcp"])("examples/%s runs as it stands", async (example) => {
  expect(await scoreOf(example)).toMatchObject({ mean: 1, missing: 0 });
});

it("examples/server-tools runs against its server", async () => {
  const server = spawn(process.execPath, [join(packageFolder, "examples/server-tools/server.mjs"), "0"]);
  onTestFinished(() => void server.kill());
  const url = String(await once(server.stdout, "data")).trim();
  expect(await scoreOf("server-tools", "--set", `url=${url}`)).toMatchObject({ mean: 1, missing: 0 });
});

it("the AI SDK example's splits share no order, and no message names a number twice", () => {
  const all = requests(0, 276);
  expect(new Set(all.map(({ order }) => order)).size).toBe(all.length);
  for (const { message } of all) expect(new Set(message.match(/\d+/g)).size).toBe(2);
});
