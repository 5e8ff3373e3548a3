import { resolve } from "node:path";
import type { Alternative, Datum, Distribution, Engine, Learner, Sampled } from "../../core/engine.js";
import { check, checkData, checkSample, isCount } from "../checks.js";
import { Worker } from "./worker.js";

export interface LocalEngineOptions {
  /** Unless set, whichever this machine multiplies faster. */
  precision?: "auto" | "fp32" | "bf16";
  /** `cpu`, `mps`, `cuda` or `cuda:<n>`. Unless set, the best there is. */
  device?: string;
  /** Unless set, `ROLLGYM_THREADS`, else one for each core that other programs leave free. */
  threads?: number;
  /** Unless set, on for just the passes that would not fit without. */
  gradientCheckpointing?: boolean;
  /** On CUDA only. */
  loadIn4bit?: boolean;
  /** The most tokens in one training pass. Unless set, what fits; it shrinks when memory runs out. */
  microBatchTokens?: number;
  /** Memory for what sampling computed and training can use again. Unless set, up to 4,000 on a CPU. Not on CUDA. */
  reuseMegabytes?: number;
  /** How many tokens' keys and values are kept. Unless set, what fits. */
  cacheTokens?: number;
  /** How long the worker may show no sign of life. 120 unless set. */
  hungAfterSeconds?: number;
}

export interface EngineInfo {
  device: string;
  precision: "fp32" | "bf16";
  threads: number;
  parameters: number;
  /** Whether training computes a shared prefix once. On CUDA, and with windows or recurrent layers, it takes rows. */
  sharesPrefixes: boolean;
  /** The card's memory on CUDA, else the worker's resident memory. */
  peakMemoryBytes: number;
  /** Tokens that went through the model so far, for `sample`. */
  samplerTokens: number;
  /** The same for `forwardBackward` and `logprobs`. */
  trainerTokens: number;
  /** Those of the trainer's tokens whose forward half came from sampling. */
  reusedTokens: number;
  /** Training passes that kept only each layer's input. */
  checkpointedPasses: number;
  pid: number | undefined;
}

export interface LocalEngine extends Engine {
  /** Starts the worker and loads the model, if no request has yet. */
  info(): Promise<EngineInfo>;
  /** Frees an adapter that `load` named. Requests in flight finish on it. */
  unload(weights: string): Promise<void>;
}

/** Numbers that are not finite arrive as text, and only weighted tokens have a log-probability. */
type Scored = { loss: number | string; logprobs: (number | string)[][]; alternatives: Alternative[][] };

/** The engine in `worker/`, for a hub id or a folder. Nothing starts before the first request. */
export function localEngine(model: string, options: LocalEngineOptions = {}): LocalEngine {
  const { precision = "auto" } = options;
  check(["auto", "fp32", "bf16"].includes(precision), `The precision must be auto, fp32 or bf16, not ${precision}.`);
  for (const name of ["threads", "microBatchTokens", "cacheTokens"] as const) {
    check(isCount(options[name] ?? 1), `${name} must be a whole number above 0, not ${options[name]}.`);
  }
  check((options.reuseMegabytes ?? 0) >= 0, `reuseMegabytes must be 0 or more, not ${options.reuseMegabytes}.`);
  const worker = new Worker({ ...options, model });
  async function distributions(weights: string, data: Datum[], top: number): Promise<Distribution[]> {
    checkData(data);
    check(top === 0 || isCount(top), `top must be a whole number, not ${top}.`);
    const bare = data.map((datum) => ({ tokens: datum.tokens, weights: datum.weights }));
    const scored = await worker.call<Scored>("logprobs", { weights, data: bare, top });
    return spread(scored, data).map((logprobs, index) => ({ logprobs, alternatives: scored.alternatives[index] }));
  }
  return {
    async sample(request) {
      checkSample(request);
      const { signal, ...rest } = request;
      return worker.call<Sampled>("sample", rest, signal);
    },
    logprobs: async (weights, data) => (await distributions(weights, data, 0)).map(({ logprobs }) => logprobs),
    distributions,
    async open({ from, ...rest }) {
      check(isCount(rest.rank), `The rank must be a whole number above 0, not ${rest.rank}.`);
      return learnerOn(worker, await worker.call<number>("open", { ...rest, from: from && resolve(from) }));
    },
    load: (folder) => worker.call("load", { folder: resolve(folder) }),
    async unload(weights) {
      await worker.call("unload", { weights });
    },
    info: async () => ({ ...(await worker.call<EngineInfo>("info", {})), pid: worker.pid }),
    close: () => worker.close(),
  };
}

function learnerOn(worker: Worker, learner: number): Learner {
  return {
    async forwardBackward(data, loss) {
      checkData(data, loss);
      const bounds = "low" in loss ? { low: finite(loss.low), high: finite(loss.high) } : {};
      const scored = await worker.call<Scored>("forward_backward", {
        learner,
        data: loss.name === "cross_entropy" ? data.map((datum) => ({ ...datum, logprobs: undefined })) : data,
        loss: { name: loss.name, ...bounds },
      });
      return { loss: Number(scored.loss), logprobs: spread(scored, data) };
    },
    async optimStep({ learningRate, clipNorm }) {
      check(Number.isFinite(learningRate) && learningRate >= 0, `${learningRate} is not a learning rate.`);
      check((clipNorm ?? 0) >= 0, `clipNorm must be 0 or more, not ${clipNorm}.`);
      return { gradNorm: Number(await worker.call("optim_step", { learner, learningRate, clipNorm })) };
    },
    snapshot: () => worker.call("snapshot", { learner }),
    async save(folder: string, { optimizer }: { optimizer?: boolean } = {}) {
      await worker.call("save", { learner, folder: resolve(folder), optimizer });
    },
  };
}

/** An infinite bound means none, and JSON cannot carry it. */
const finite = (bound: number): number => Math.max(-1e30, Math.min(1e30, bound));

function spread({ logprobs }: Scored, data: Datum[]): number[][] {
  return data.map(({ weights }, index) => {
    let next = 0;
    return weights.map((weight) => (weight === 0 ? 0 : Number(logprobs[index]?.[next++])));
  });
}
