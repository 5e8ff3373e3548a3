import { EnvironmentError, messageOf, UsageError } from "../../core/errors.js";
import type { Message } from "../../core/model.js";
import { toMessages } from "../../data/messages.js";
import { fieldsOf, textIn } from "../../models/json-value.js";
import { call, type RemoteSession, type Server, type SessionRequest, statusOf } from "./server.js";

// The two servers that TED (SAP's agent-quality-inspect) puts in front of tau2-bench and ToolSandbox.

const END_SECONDS = 10;

export async function tau2Session({ server, model, scenario }: SessionRequest): Promise<RemoteSession> {
  // The server's names are LiteLLM's. One such as `mistral/…` reads to us as a hub id.
  const id = await start(server, "/start_conversation", { domain: scenario, agent_llm: model.replace(/^hf\//, "") });
  const path = `/conversation/${encodeURIComponent(id)}`;
  const newTurn = turnReader(server, `${path}/trajectory`, (json) => fieldsOf(json).trajectory);
  return {
    async send(messages) {
      await call(server, `${path}/message`, { body: { message: messages.at(-1)?.content }, read: () => {} });
      return newTurn();
    },
    // The rollout's signal is aborted by now.
    end: () =>
      call({ ...server, signal: undefined, timeoutSeconds: END_SECONDS }, `${path}/end`, { body: {}, read: () => {} }),
  };
}

/** A domain's policy, which TED tells its simulated user. Telecom has none under the name that the server looks for. */
export function tau2Description(server: Server, domain: string): Promise<string | undefined> {
  const read = (json: unknown): string => textIn(fieldsOf(json).description);
  return call(server, "/agent_description", { body: { domain }, mayRepeat: true, read }).catch((error: unknown) => {
    if (statusOf(error) === 404) return undefined;
    throw error;
  });
}

/** ToolSandbox knows its agents by names of its own. */
const AGENT_TYPES = new Map([
  ["gpt-4.1", "GPT_4_1"],
  ["gpt-4o", "GPT_4_o"],
  ["gpt-4o-mini", "GPT_4_o_mini"],
  ["gpt-5", "GPT_5"],
  ["mistral-nemo", "Mistral_Nemo"],
  ["mistral-large-2411", "Mistral_Large_2411"],
]);

export async function toolSandboxSession({ server, model, scenario }: SessionRequest): Promise<RemoteSession> {
  const name = model.replace(/^(azure|openai|anthropic)\//, "");
  const setting = { scenario, agent_type: AGENT_TYPES.get(name.toLowerCase()) ?? name };
  const id = await start(server, "/start_session", setting);
  const newTurn = turnReader(server, `/trajectory/${encodeURIComponent(id)}`, (json) => json);
  return {
    async send(messages) {
      const body = { ...setting, session_id: id, message: messages.at(-1)?.content };
      await call(server, "/message", { body, read: () => {} });
      return newTurn();
    },
  };
}

async function start(server: Server, path: string, body: Record<string, string>): Promise<string> {
  const read = (json: unknown): string => {
    const id = fieldsOf(json).session_id;
    if (typeof id === "string" || typeof id === "number") return String(id);
    throw new Error("the reply has no session_id");
  };
  try {
    return await call(server, path, { body, mayRepeat: true, read });
  } catch (error) {
    const status = statusOf(error);
    if (status === undefined) throw error;
    const problem = `${messageOf(error)}. Check that this is the right kind of server, and that it knows ${JSON.stringify(body)}.`;
    throw status < 500 && status !== 429 && status !== 408 ? new UsageError(problem) : new EnvironmentError(problem);
  }
}

/**
 * Gives a function that fetches what the agent did in the turn just taken. The reply to a message is no use for that:
 * it lacks the tool calls, and when ToolSandbox's model fails it is an earlier reply, sent again with status 200.
 */
function turnReader(server: Server, path: string, turnsIn: (json: unknown) => unknown): () => Promise<Message[]> {
  let seen = 0;
  const read = (json: unknown): unknown[][] => {
    const turns = turnsIn(json);
    if (Array.isArray(turns)) return turns.filter(Array.isArray);
    throw new Error("the reply is not a list of turns");
  };
  return async () => {
    const turns = await call(server, path, { mayRepeat: true, read });
    if (turns.length <= seen) {
      throw new EnvironmentError(
        `the agent at ${server.url} took a message and recorded no turn. Its model failed, or it met the server's limit of steps: see the server's log.`,
      );
    }
    seen = turns.length;
    try {
      return readTurn(turns.at(-1) ?? []).filter(({ role }) => role === "assistant" || role === "tool");
    } catch (error) {
      throw new EnvironmentError(`the agent at ${server.url} sent ${messageOf(error)}`);
    }
  };
}

/** Reads a turn in either server's shape. Neither marks a failed call, but both begin its result with the error. */
export function readTurn(turn: unknown[]): Message[] {
  const renamed = turn.map(fieldsOf).map((item) => ({
    ...item,
    role: item.role === "agent" ? "assistant" : item.role,
    tool_call_id: item.tool_call_id ?? item.tool_id,
    error: item.role === "tool" && /^\w*(Error|Exception): /.test(textIn(item.content)),
  }));
  return toMessages(renamed, "a turn that can't be read");
}
