import type { AssistantMessage, ChatRequest, Reply, Usage } from "../../core/model.js";

export type Body = Record<string, unknown>;

export interface BilledUsage extends Usage {
  /** The part of the input that the provider read from its prompt cache. */
  cachedTokens?: number;
}

/** What a provider's reply says. */
export interface Answer {
  message: AssistantMessage;
  finish: Reply["finish"] | "filtered";
  /** Absent where the server does not count. */
  usage?: BilledUsage;
  /** What the provider wants back with this message in later requests, and we can't make from the message. */
  echo?: unknown;
}

/** One provider's format for one model. */
export interface Wire {
  /** `echoOf` gives the `echo` that came with one of this chat's own replies. */
  body(request: ChatRequest, echoOf: (message: AssistantMessage) => unknown): Body;
  /** Throws where the reply is not what the API promises. */
  read(json: unknown): Answer;
  takesSeed: boolean;
  /** The schema that a body holds the reply to. */
  schemaIn(body: Body): unknown;
  /** The same body for a server that won't enforce the schema, asking for it in words. */
  withoutSchema(body: Body): Body;
}

export const askForJson = (schema: unknown): string =>
  `Answer with nothing but JSON that fits this schema: ${JSON.stringify(schema)}`;
