import { request } from "node:http";
import OpenAI from "openai";
import { afterAll, beforeAll, expect, it } from "vitest";
import { cli, startCli, until } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";

const stub = await openaiStub(({ messages }) => {
  const said = messages.at(-1).content;
  if (said === "long") return { status: 400, body: { error: { code: "context_length_exceeded" } } };
  return said === "fail" ? { status: 400 } : `${messages.map(({ content }) => content).join("|")}.`;
});
const options = { cwd: tempFolder(), env: stub.env };
const server = startCli(["serve", "m", "--port", "0", "--max-tokens", "33", "--json"], options);
afterAll(() => server.child.kill());

let url: string;
let client: OpenAI;
beforeAll(async () => {
  await until(() => server.output.stdout.includes("}") || server.child.exitCode !== null);
  url = JSON.parse(server.output.stdout).url;
  client = new OpenAI({ baseURL: url, apiKey: "any", maxRetries: 0 });
});

const ask = (content, more = {}) =>
  client.chat.completions.create({ model: "any", messages: [{ role: "user", content }], ...more });

const post = (body: string, headers = {}, route = "chat/completions") =>
  new Promise((resolve, reject) => {
    request(`${url}/${route}`, { method: "POST", headers }, (reply) => resolve(reply.resume().statusCode))
      .on("error", reject)
      .end(body);
  });

it("lists its model and answers, never from the cache", async () => {
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(["openai/m"]);
  await ask("a", { seed: 1 });
  expect((await ask("a", { seed: 1 })).choices[0]).toMatchObject({ message: { content: "a." }, finish_reason: "stop" });
  expect(stub.requests).toMatchObject(Array(2).fill({ seed: 1, max_tokens: 33 }));
  expect((await ask("a-b-c", { stop: ["c", "-"] })).choices[0].message.content).toBe("a");
});

it("goes on from an earlier response, without its instructions", async () => {
  const first = await client.responses.create({ model: "m", instructions: "rule", input: "a" });
  const second = await client.responses.create({ model: "m", input: "b", previous_response_id: first.id });
  expect(second.output_text).toBe("a|rule|a.|b.");
  const unstored = await client.responses.create({ model: "m", input: "a", store: false });
  await expect(
    client.responses.create({ model: "m", input: "b", previous_response_id: unstored.id }),
  ).rejects.toMatchObject({ status: 404 });
});

it("refuses in OpenAI's shape, and carries on", async () => {
  await expect(ask("long")).rejects.toMatchObject({ status: 400, code: "context_length_exceeded" });
  await expect(ask("fail")).rejects.toMatchObject({ status: 502 });
  await expect(ask([{ type: "image_url", image_url: { url: "data:," } }])).rejects.toThrow(/400.*only text/);
  for (const more of [
    { n: 2 },
    { temperature: "hot" },
    { max_tokens: 0 },
    { messages: [] },
    { tools: [{ type: "custom" }] },
  ]) {
    await expect(ask("a", more)).rejects.toMatchObject({ status: 400 });
  }
  expect([await post("{"), await post("[]"), await post(`{"a":${"[".repeat(9999)}${"]".repeat(9999)}}`)]).toEqual([
    400, 400, 400,
  ]);
  expect([await post(" ".repeat(17 * 2 ** 20)), await post("{}", {}, "embeddings")]).toEqual([413, 404]);
});

it("does not answer web pages", async () => {
  const body = JSON.stringify({ messages: [{ role: "user", content: "a" }] });
  const statuses = [
    { host: "example.com" },
    { origin: "https://example.com" },
    { origin: "null" },
    { host: "localhost:1" },
  ];
  expect(await Promise.all(statuses.map((headers) => post(body, headers)))).toEqual([403, 403, 403, 200]);
});

it("names a port that is taken, and stops cleanly at Ctrl-C", async () => {
  const second = await cli(["serve", "m", "--port", new URL(url).port], options);
  expect(second).toMatchObject({ status: 2, stderr: expect.stringContaining("--port") });
  server.child.kill("SIGINT");
  expect((await server.done).status).toBe(0);
});
