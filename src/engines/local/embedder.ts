import type { Embedder } from "../../core/model.js";
import { Worker } from "./worker.js";

// Small enough that an abort, or another caller's query, does not wait for a whole corpus.
const TEXTS_A_CALL = 256;

/** Embeds with a sentence-transformers model, given as a hub id or a folder. Longer texts than it takes are cut. */
export function localEmbedder(model: string): Embedder & { close(): Promise<void> } {
  const worker = new Worker({ model });
  return {
    id: `hf/${model}`,
    async embed(texts, signal) {
      const vectors: number[][] = [];
      for (let start = 0; start < texts.length; start += TEXTS_A_CALL) {
        const request = { texts: texts.slice(start, start + TEXTS_A_CALL) };
        vectors.push(...(await worker.call<number[][]>("embed", request, signal)));
      }
      return vectors;
    },
    close: () => worker.close(),
  };
}
