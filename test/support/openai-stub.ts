import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll } from "vitest";

export interface StubRequest {
  model: string;
  seed?: number;
  messages: { role: string; content: string; tool_calls?: unknown[] }[];
  tools?: { function: { name: string } }[];
  response_format?: { json_schema?: { name: string; schema: Record<string, unknown> } };
}

/** Text, tool calls, an HTTP error, or undefined where the handler has written the response itself. */
export type StubReply = string | { tool: string; input: unknown }[] | { status: number; body?: unknown } | undefined;

const closers: (() => void)[] = [];
afterAll(() => {
  for (const close of closers.splice(0)) close();
});

/** A Chat Completions server on loopback whose replies a function writes. `env` points the CLI at it. */
export async function openaiStub(
  reply: (request: StubRequest, response: ServerResponse) => StubReply | Promise<StubReply>,
) {
  const requests: StubRequest[] = [];
  const server = createServer(async (incoming, response) => {
    const request = (await json(incoming).catch(() => undefined)) as StubRequest | undefined;
    if (!request) return response.destroy();
    requests.push(request);
    const answer = await reply(request, response);
    if (answer === undefined) return;
    const failed = typeof answer === "object" && "status" in answer;
    response.writeHead(failed ? answer.status : 200, { "content-type": "application/json" });
    response.end(
      JSON.stringify(failed ? (answer.body ?? { error: { message: "failed" } }) : completion(request, answer)),
    );
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  closers.push(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  return { url, requests, env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: "sk-test-0123456789" } };
}

function completion(request: StubRequest, answer: string | { tool: string; input: unknown }[]) {
  const message =
    typeof answer === "string"
      ? { role: "assistant", content: answer }
      : {
          role: "assistant",
          content: null,
          tool_calls: answer.map(({ tool, input }, index) => ({
            id: `call_${request.messages.length}_${index}`,
            type: "function",
            function: { name: tool, arguments: typeof input === "string" ? input : JSON.stringify(input) },
          })),
        };
  return {
    id: "chatcmpl-stub",
    object: "chat.completion",
    created: 0,
    model: request.model,
    choices: [{ index: 0, message, finish_reason: typeof answer === "string" ? "stop" : "tool_calls" }],
    usage: { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 },
  };
}
