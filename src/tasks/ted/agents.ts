import { remoteAgent, serverOf } from "../../conversation/remote/agent.js";
import { tau2Description } from "../../conversation/remote/ted-servers.js";
import { UsageError } from "../../core/errors.js";
import type { Task } from "../../core/task.js";
import { readText } from "../../data/text.js";
import { DOMAINS, type DomainName } from "../tau2/domains.js";
import { environmentOver } from "../tau2/environment.js";
import { domainFiles } from "../tau2/files.js";
import type { Outcome, World } from "../tau2/world.js";
import { AGENTS, type TedSettings } from "./options.js";
import type { TedSample } from "./samples.js";

export type TedTask = Task<TedSample, World | undefined, Outcome | undefined>;

/** The agent's side of the task, and what the simulated user is told about it. */
export interface AgentSide {
  parts: Partial<TedTask>;
  about(sample: TedSample): Promise<string | undefined>;
}

export function agentSide(settings: TedSettings, samples: TedSample[]): AgentSide {
  const lacking = settings.agent === "openai" ? undefined : samples.find(({ domain }) => !domain);
  if (lacking) throw new UsageError(`The sample ${lacking.id} has no "domain", which ${settings.agent} needs.`);
  return settings.url ? remoteSide(settings, settings.url) : nativeSide(settings, samples);
}

function remoteSide({ agent, api_key_env: apiKeyEnv, timeout: timeoutSeconds }: TedSettings, url: string): AgentSide {
  const options = { url, apiKeyEnv, timeoutSeconds, protocol: AGENTS[agent].protocol };
  return {
    parts: { agent: remoteAgent({ ...options, scenario: ({ domain = "" }: TedSample) => domain }) },
    about: async ({ domain = "" }) => (agent === "tau2bench" ? tau2Description(serverOf(options), domain) : undefined),
  };
}

function nativeSide({ data, short, max_result_chars: maxResultChars }: TedSettings, samples: TedSample[]): AgentSide {
  const stranger = samples.find(({ domain = "" }) => !Object.hasOwn(DOMAINS, domain));
  if (stranger) {
    throw new UsageError(
      `The sample ${stranger.id} is of the domain "${stranger.domain}", and only airline and retail run without a server. For ToolSandbox's samples, pass --agent toolsandbox. For another tau2 domain, pass --agent-url with the address of TED's tau2 server.`,
    );
  }
  const open = (domain: DomainName) => {
    const files = domainFiles(domain, data);
    return { files, ...environmentOver(files, { domain, short, maxResultChars }) };
  };
  const names = [...new Set(samples.map(({ domain }) => domain as DomainName))].sort();
  const domains = new Map<string | undefined, ReturnType<typeof open>>(names.map((name) => [name, open(name)]));
  const domainOf = ({ domain }: TedSample) => domains.get(domain) as ReturnType<typeof open>;
  return {
    parts: {
      setup: (sample) => domainOf(sample).setup(),
      prompt: (sample) => domainOf(sample).prompt(),
      tools: ({ example, state }) => domainOf(example).tools({ state: state as World }),
      snapshot: (state) => state?.outcome(),
      version: [...domains.values()].map(({ version }) => version),
    },
    about: async (sample) => (short ? undefined : readText(await domainOf(sample).files.path("policy.md"))),
  };
}
