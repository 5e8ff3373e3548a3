import type { Agent, RolloutContext } from "../../core/episode.js";
import { UsageError } from "../../core/errors.js";
import { createLimiter, type Limiter } from "../../core/pool.js";
import { suggest } from "../../core/suggest.js";
import { type FromExample, textFor } from "../../scorers/fields.js";
import { chatSession } from "./chat-server.js";
import { agentUrl, type Server } from "./server.js";
import { tau2Session, toolSandboxSession } from "./ted-servers.js";

const PROTOCOLS = { openai: chatSession, tau2: tau2Session, toolsandbox: toolSandboxSession };

export interface RemoteAgentOptions<Row> {
  url: string;
  /** `openai` (the default) for Chat Completions, or one of TED's two servers. */
  protocol?: keyof typeof PROTOCOLS;
  /** For TED's servers: the tau2 domain, or the ToolSandbox scenario. */
  scenario?: FromExample<Row>;
  /** The environment variable that holds a bearer token. No key is sent without it. */
  apiKeyEnv?: string;
  /** How long one reply may take. 300 unless set. */
  timeoutSeconds?: number;
}

const OPTION_NAMES = ["url", "protocol", "scenario", "apiKeyEnv", "timeoutSeconds"];
const DEFAULT_TIMEOUT_SECONDS = 300;
export const LONGEST_TIMEOUT_SECONDS = 86_400;

/**
 * An agent that runs on a server, with its own model and tools. The run's model is the name that the server is asked
 * for. A message is never cached and never sent twice, since the agent may have acted on it.
 */
export function remoteAgent<Row, State>(options: RemoteAgentOptions<Row>): Agent<Row, State> {
  checkOptions(options);
  const { protocol = "openai" } = options;
  const agent: Agent<Row, State> = async (episode) => {
    const { example, messages, modelId: model } = episode;
    if (/^(script|run)\//.test(model)) {
      throw new UsageError(`This task's agent is remote and runs its own model, so ${model} can't play its part.`);
    }
    const server = { ...serverOf(options), signal: episode.signal };
    const scenario = protocol === "openai" ? "" : textFor(options.scenario, example, "The `scenario` of remoteAgent()");
    if (protocol === "toolsandbox") await waitForSoleUse(server.url, episode);
    const session = await PROTOCOLS[protocol]({ server, model, scenario });
    episode.defer(() => session.end?.());
    return async () => {
      messages.push(...(await session.send(messages)));
    };
  };
  return Object.assign(agent, { remote: true });
}

export function serverOf(options: Omit<RemoteAgentOptions<never>, "scenario">): Server {
  const { url, apiKeyEnv, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = options;
  const key = apiKeyEnv && process.env[apiKeyEnv]?.trim();
  if (apiKeyEnv && !/^[ -~]+$/.test(key ?? "")) {
    throw new UsageError(`The agent needs a key. Set ${apiKeyEnv}, on one line, in the environment or in .env.`);
  }
  return { url: agentUrl(url), key, timeoutSeconds };
}

const queues = new Map<string, Limiter>();

/** ToolSandbox swaps one shared world between its sessions, so a server holds one conversation at a time. */
function waitForSoleUse(url: string, { signal, defer }: RolloutContext): Promise<void> {
  const queue = queues.get(url) ?? createLimiter(1);
  queues.set(url, queue);
  return new Promise((begin) => {
    void queue(async () => {
      begin();
      if (!signal.aborted) await new Promise<void>((leave) => defer(leave));
    });
  });
}

// Task files load without a type check.
function checkOptions<Row>(options: RemoteAgentOptions<Row>): void {
  const refuse = (problem: string): never => {
    throw new UsageError(`remoteAgent() ${problem}`);
  };
  if (!options?.url) refuse("needs a `url`.");
  const unknown = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (unknown) refuse(`has no option "${unknown}". ${suggest(unknown, OPTION_NAMES)}`);
  const { protocol = "openai", scenario, apiKeyEnv = "KEY", timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = options;
  const known = Object.keys(PROTOCOLS);
  if (!known.includes(protocol)) refuse(`has no protocol "${protocol}". ${suggest(String(protocol), known)}`);
  if (protocol !== "openai" && !scenario) refuse(`needs a \`scenario\` for ${protocol}.`);
  if (!/^[A-Z_][A-Z0-9_]*$/.test(apiKeyEnv)) refuse("takes a variable's name as `apiKeyEnv`, and not the key itself.");
  if (!(timeoutSeconds > 0 && timeoutSeconds <= LONGEST_TIMEOUT_SECONDS)) {
    refuse(`needs \`timeoutSeconds\` to be above 0 and at most ${LONGEST_TIMEOUT_SECONDS}.`);
  }
  agentUrl(options.url);
}
