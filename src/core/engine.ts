/** One training sequence. The three arrays have one length, and entry i is about predicting `tokens[i]`. */
export interface Datum {
  tokens: number[];
  /** The token's weight or advantage: 0 where it is not trained, and always at position 0. */
  weights: number[];
  /** The sampler's log-probabilities, where the weight is not 0. Every loss but `cross_entropy` needs them. */
  logprobs?: number[];
  /** Other tokens to train, each as if just sampled at its position. Only for an engine that has `distributions`. */
  alternatives?: Alternative[];
}

/** A token that could have stood at a position of a sequence. */
export interface Alternative {
  position: number;
  token: number;
  weight: number;
}

/** What a model makes of a sequence's weighted tokens. */
export interface Distribution {
  logprobs: number[];
  /** The likeliest other tokens at those positions, each weighted by its probability. */
  alternatives?: Alternative[];
}

/**
 * A loss is summed over all tokens and sequences. With p the trainer's log-probability, q the sampler's, A the weight
 * and r = exp(p - q), a token's loss is:
 *
 * - `cross_entropy`: -A p
 * - `importance_sampling`: -r A
 * - `ppo`: -min(r A, clip(r, low, high) A)
 * - `cispo`: -clip(r, low, high) A p, with no gradient through r
 * - `masked_reinforce`: -A p, or 0 where A > 0 and r > high, or A < 0 and r < low
 */
export type Loss =
  | { name: "cross_entropy" | "importance_sampling" }
  | { name: "ppo" | "cispo" | "masked_reinforce"; low: number; high: number };

export interface SampleRequest {
  /** "base", or an id from `Learner.snapshot` or `Engine.load`. */
  weights: string;
  prompt: number[];
  /** Token ids that end the reply. The one met is the last token returned. */
  stop: number[];
  maxTokens: number;
  /** 0 is greedy. */
  temperature: number;
  topP?: number;
  seed: number;
  signal?: AbortSignal;
}

export interface Sampled {
  tokens: number[];
  /** From the logits before temperature. */
  logprobs: number[];
  finish: "stop" | "length";
  /** This request's share of the engine's time. */
  computeMs: number;
}

export interface LearnerOptions {
  rank: number;
  seed: number;
  /** A folder written by `Learner.save`. */
  from?: string;
  /** Whether to restore the optimizer from there too. True unless set. */
  optimizer?: boolean;
}

export interface Learner {
  /** Gradients accumulate until `optimStep`. `logprobs` is shaped like the data, with 0 where the weight is 0. */
  forwardBackward(data: Datum[], loss: Loss): Promise<{ loss: number; logprobs: number[][] }>;
  /** An Adam step. `gradNorm` is from before clipping; where it is not finite, the weights stay as they were. */
  optimStep(options: { learningRate: number; clipNorm?: number }): Promise<{ gradNorm: number }>;
  /** Names the current weights for sampling. The name holds at least until the next `optimStep`. */
  snapshot(): Promise<string>;
  /** Writes a PEFT adapter and the optimizer's state into an existing folder. An engine may heed `optimizer: false`. */
  save(folder: string, options?: { optimizer?: boolean }): Promise<void>;
}

/** Does tensors and nothing else, with the Tinker API's semantics. Requests are stateless, and many may be in flight. */
export interface Engine {
  sample(request: SampleRequest): Promise<Sampled>;
  /** Shaped like the data, with 0 where the weight is 0. */
  logprobs(weights: string, data: Datum[]): Promise<number[][]>;
  /** As `logprobs`, with the alternatives among each position's `top` likeliest tokens. The Tinker API has no such call. */
  distributions?(weights: string, data: Datum[], top: number): Promise<Distribution[]>;
  /** Starts a LoRA adapter. An engine trains one at a time, so this ends the learner before it. */
  open(options: LearnerOptions): Promise<Learner>;
  /** Makes a saved adapter available for sampling, and gives its name. */
  load(folder: string): Promise<string>;
  /** Present where a snapshot is a saved adapter. It then holds through any updates, until two later ones are made. */
  folderOf?(snapshot: string): string;
  close(): Promise<void>;
}

export interface Adapters extends Pick<Engine, "load"> {
  /** Frees what `load` took. No request may still be using it. */
  unload(name: string): Promise<void>;
}

/** The half of an engine that samples, where that is a program of its own. */
export interface Sampler extends Adapters, Pick<Engine, "sample" | "close"> {
  /** Starts it now, and not at the first request. */
  start?(): Promise<void>;
}
