import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll } from "vitest";
import { materialOf } from "../scorers/support.js";
import { openaiStub, type StubReply, type StubRequest } from "../support/openai-stub.js";

export const isJudge = (request: StubRequest) => request.response_format !== undefined;
export const isUser = (request: StubRequest) => request.messages[0].content.startsWith("You play a person");
export const isReflection = (request: StubRequest) =>
  request.messages.at(-1).content.includes("Do not write to the agent yet");

type Play<Seen> = (seen: Seen, request: StubRequest) => StubReply | Promise<StubReply>;

interface Parts {
  /** Gets the number of messages that it has sent. */
  user?: Play<number>;
  judge?(seen: { subgoal: string; conversation: string; turns: number }, request: StubRequest): boolean | StubReply;
  agent?: Play<StubRequest["messages"]>;
}

const ERROR_ANALYSIS = {
  failure_label: { reasoning: "It booked on turn 2.", failed: true, label: "booked unasked" },
  failure_clusters: { clusters: [{ name: "unwanted booking", mend: "Forbid it.", labels: [1] }] },
};

/** One stand-in for the hosted user, judge and agent, as OpenAI and as Azure. */
export async function hostedModels(parts: Parts = {}) {
  const {
    user = (said) => ["I need help.", "Yes, go ahead. END_CONVERSATION"][said],
    judge = ({ turns }) => turns >= 2,
    agent = () => "Done.",
  } = parts;
  const stub = await openaiStub((request) => {
    const { messages } = request;
    if (isUser(request)) {
      if (isReflection(request)) return "A private thought.";
      return user(messages.filter(({ role }) => role === "assistant").length, request);
    }
    if (!isJudge(request)) return agent(messages, request);
    const { subgoal, conversation } = materialOf(messages.at(-1).content);
    const analysis = ERROR_ANALYSIS[request.response_format.json_schema.name];
    if (analysis) return JSON.stringify(analysis);
    const met = judge({ subgoal, conversation, turns: conversation.split('{"role":"user"').length - 1 }, request);
    return typeof met === "boolean" ? JSON.stringify({ reasoning: met ? "It is there." : "It is not.", met }) : met;
  });
  const azure = { AZURE_API_BASE: new URL(stub.url).origin, AZURE_API_KEY: "azure-test-0123456789" };
  return { ...stub, env: { ...stub.env, ...azure, AZURE_API_VERSION: "2024-10-21", SERVER_ENDPOINT: "" } };
}

const closers: (() => void)[] = [];
afterAll(() => {
  for (const close of closers.splice(0)) close();
});

class Refusal {
  constructor(
    readonly status: number,
    readonly detail: string,
  ) {}
}

/** What the agent does about a message: a tool call and a reply, or one of the ways in which the real servers fail. */
export type Behaviour = (message: string) => "works" | "fails" | "hangs";

/** Serves routes as FastAPI does: 404 off them, 422 where a body lacks one of their text fields. */
async function serve(routes: [method: string, path: RegExp, fields: string[], handle: (body, id) => unknown][]) {
  const requests: { path: string; body }[] = [];
  const server = createServer(async (incoming, response) => {
    const sent = await text(incoming);
    const body = sent ? JSON.parse(sent) : undefined;
    requests.push({ path: incoming.url, body });
    let [status, reply]: [number, unknown] = [200, undefined];
    try {
      const [, path, fields, handle] =
        routes.find(([method, path]) => method === incoming.method && path.test(incoming.url)) ?? [];
      if (!handle) throw new Refusal(404, "Not Found");
      const isJson = incoming.headers["content-type"] === "application/json";
      if (fields.some((field) => !isJson || typeof body[field] !== "string")) throw new Refusal(422, "Field required");
      reply = await handle(body, path.exec(incoming.url)[1]);
    } catch (error) {
      [status, reply] = error instanceof Refusal ? [error.status, { detail: error.detail }] : [500, undefined];
    }
    response.writeHead(status).end(status === 500 ? "Internal Server Error" : JSON.stringify(reply));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => server.close().closeAllConnections();
  closers.push(close);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, close };
}

const never = new Promise(() => {});

/** A stand-in for TED's tau2 server. A model that fails makes it answer 500, having stored the message. */
export async function tau2Server(behave: Behaviour = () => "works") {
  const sessions = new Map<string, object[][]>();
  let made = 0;
  const turnsOf = (id: string) => {
    if (!sessions.has(id)) throw new Refusal(404, "Session not found");
    return sessions.get(id);
  };
  const start = ({ domain }) => {
    if (!["airline", "retail", "telecom"].includes(domain)) throw new Refusal(400, `No domain '${domain}'`);
    sessions.set(`s${++made}`, []);
    return { session_id: `s${made}` };
  };
  const describe = ({ domain }) => {
    if (domain === "telecom") throw new Refusal(404, "Policy file not found");
    return { description: `The ${domain} policy.` };
  };
  const message = ({ message: content }, id: string) => {
    const turn: object[] = [{ role: "user", content }];
    const callId = `c${turnsOf(id).push(turn)}`;
    const behaviour = behave(content);
    if (behaviour === "hangs") return never;
    if (behaviour === "fails") throw new Error("the model failed");
    turn.push(
      { role: "agent", content: null, tool_calls: [{ id: callId, name: "look_up", arguments: { content } }] },
      { role: "tool", content: content.includes("nobody") ? "Error: User not found" : "{}", tool_id: callId },
      { role: "agent", content: `Heard: ${content}`, tool_calls: null },
    );
    return { response: `Heard: ${content}`, history: turnsOf(id).flat() };
  };
  const server = await serve([
    ["POST", /^\/start_conversation$/, ["domain", "agent_llm"], start],
    ["POST", /^\/agent_description$/, ["domain"], describe],
    ["POST", /^\/conversation\/(\w+)\/message$/, ["message"], message],
    ["GET", /^\/conversation\/(\w+)\/trajectory$/, [], (_body, id) => ({ trajectory: turnsOf(id) })],
    [
      "POST",
      /^\/conversation\/(\w+)\/end$/,
      [],
      (_body, id) => turnsOf(id) && sessions.delete(id) && { status: "ended" },
    ],
  ]);
  return { ...server, sessions };
}

/**
 * A stand-in for TED's ToolSandbox server. It refuses a message to any session but the latest, where the real one would
 * mix their worlds. A model that fails makes it repeat its last reply with status 200, and store no turn.
 */
export function toolSandboxServer(behave: Behaviour = () => "works") {
  const sessions = new Map<string, object[][]>();
  const start = ({ agent_type }) => {
    if (!["GPT_4_1", "GPT_4_o", "Claude_3_Haiku"].includes(agent_type)) throw new Error("KeyError");
    sessions.set(`s${sessions.size + 1}`, []);
    return { session_id: `s${sessions.size}` };
  };
  const message = ({ session_id, message: content }) => {
    if (session_id !== `s${sessions.size}`) throw new Refusal(409, "Sessions overlap");
    if (behave(content) !== "works") return { content: "An earlier reply." };
    const call = { id: "c", type: "function", function: { name: "add_contact", arguments: '{"name": "A"}' } };
    sessions.get(session_id).push([
      { role: "user", content, user_details: { database_update: {} } },
      { role: "assistant", content: "", tool_calls: [call] },
      { role: "tool", tool_call_id: "c", name: "add_contact", content: "'id-1'" },
      { role: "assistant", content: `Heard: ${content}` },
    ]);
    return { content: `Heard: ${content}` };
  };
  const trajectory = (_body, id: string) =>
    sessions.get(id)?.length ? sessions.get(id) : [{ role: "system", content: "Error 404: No conversation found." }];
  return serve([
    ["POST", /^\/start_session$/, ["scenario", "agent_type"], start],
    ["POST", /^\/message$/, ["session_id", "message"], message],
    ["GET", /^\/trajectory\/(\w+)$/, [], trajectory],
  ]);
}

export const tedSample = (id: string, domain: string, subgoals: string[]) => ({
  id,
  input: [{ role: "user", content: `You want ${id} done.`, terminating_condition: "Leave once it is done." }],
  metadata: { subgoals: subgoals.map((details) => ({ type: "gradingNotes", details, turn: "all" })) },
  target: "",
  domain,
});

/** The code blocks under one heading of a page of the docs, so that a test runs what users are told to. */
export function codeBlocks(page: string, heading: string) {
  const sections = readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8").split(/^## /m);
  const section = sections.find((text) => text.startsWith(heading));
  return [...section.matchAll(/^```\w+\r?\n(.*?)^```/gms)].map(([, code]) => code);
}

export const commandsIn = (block: string) =>
  block
    .trim()
    .split("\n")
    .map((line) => line.trim().split(" ").slice(1));
