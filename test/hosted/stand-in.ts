import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { onTestFinished, vi } from "vitest";
import { z } from "zod";

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface Asked {
  /** Such as `GET /v1/files`. */
  route: string;
  query: URLSearchParams;
  headers: IncomingMessage["headers"];
  bytes: Buffer;
  json: ReturnType<typeof JSON.parse>;
}

/** It strikes one request, before the server has acted on it or after. */
interface Fault {
  route: RegExp;
  reply: number | "drop";
  after?: boolean;
}

/** A server on loopback for one test. A request that breaks a schema gets 422, and is listed in `broken`. */
export async function standIn(answer: (asked: Asked) => unknown) {
  const faults: Fault[] = [];
  const routes: string[] = [];
  const broken: string[] = [];
  const server = createServer(async (incoming, response) => {
    const sent = await buffer(incoming).catch(() => undefined);
    if (!sent) return;
    const { pathname, searchParams: query } = new URL(incoming.url ?? "", "http://localhost");
    const route = `${incoming.method} ${pathname}`;
    routes.push(route);
    const at = faults.findIndex((fault) => fault.route.test(route));
    const [fault] = at < 0 ? [] : faults.splice(at, 1);
    let [status, body]: [number, unknown] = [200, undefined];
    try {
      const { headers } = incoming;
      const bytes = headers["content-encoding"] === "gzip" ? gunzipSync(sent) : sent;
      const json =
        headers["content-type"]?.includes("json") && bytes.length > 0 ? JSON.parse(String(bytes)) : undefined;
      if (!fault || fault.after) body = await answer({ route, query, headers, bytes, json });
    } catch (error) {
      const message = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
      if (!(error instanceof Refusal)) broken.push(`${route}: ${message}`);
      [status, body] = [error instanceof Refusal ? error.status : 422, { error: { message } }];
    }
    if (fault?.reply === "drop") return response.destroy();
    if (fault) [status, body] = [fault.reply, { error: { message: "try later" } }];
    response.writeHead(status, { "content-type": "application/json", ...(fault && { "retry-after": "0" }) });
    response.end(Buffer.isBuffer(body) ? body : JSON.stringify(body ?? {}));
  });
  // As a proxy it lets nothing through, and records what tried.
  server.on("connect", (incoming, socket) => {
    broken.push(`CONNECT ${incoming.url}`);
    socket.destroy();
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, faults, routes, broken };
}

/** Pages of two, whatever was asked for, so that every list needs its cursor. */
export function page<T extends { id: string }>(items: T[], query: URLSearchParams) {
  const start = items.findIndex(({ id }) => id === query.get("after")) + 1;
  const end = start + Math.min(2, Number(query.get("limit") ?? 2));
  return { object: "list", data: items.slice(start, end), has_more: end < items.length };
}

/** For one test: sets these variables, and clears a developer's own for the same services. */
export function useEnv(variables: Record<string, string>) {
  for (const name of Object.keys(process.env)) {
    if (/^(WANDB_|WEAVE_|WF_|AZURE_|OPENAI_|PROJECT$)/.test(name)) vi.stubEnv(name, undefined);
  }
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** For one test: keeps progress off the terminal, and gives what was said. */
export function captureStderr() {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  return () => write.mock.calls.map(([text]) => text).join("");
}
