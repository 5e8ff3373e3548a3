import { isProviderError } from "../../core/errors.js";
import { HttpError } from "../../models/http/retry.js";
import { warn } from "../../system/progress.js";
import { pause } from "./service.js";

const FIRST_PAUSE_MS = 50;

export interface PollOptions {
  /** How long to go on without news. */
  seconds: number;
  longestPauseSeconds: number;
  signal: AbortSignal;
}

/**
 * Looks, at growing intervals, until `look` gives a value. Undefined where the time ran out, which begins anew whenever
 * `look` calls `news`. The job goes on through an outage of its API, so the wait does too.
 */
export async function poll<T>(
  { seconds, longestPauseSeconds, signal }: PollOptions,
  look: (news: () => void) => Promise<T | undefined>,
): Promise<T | undefined> {
  let lastNews = performance.now();
  let isDown = false;
  const news = (): void => {
    lastNews = performance.now();
  };
  for (let ms = FIRST_PAUSE_MS; ; ms = Math.min(ms * 2, longestPauseSeconds * 1000)) {
    let outage: Error | undefined;
    try {
      const found = await look(news);
      if (found !== undefined) return found;
    } catch (error) {
      const isRefusal = error instanceof HttpError && error.status < 500 && error.status !== 429;
      if (!isProviderError(error) || isRefusal) throw error;
      if (!isDown) warn(`${error.message}\nStill waiting.`);
      outage = error;
    }
    isDown = outage !== undefined;
    const left = lastNews + seconds * 1000 - performance.now();
    if (left <= 0 && outage) throw outage;
    if (left <= 0) return undefined;
    await pause(Math.min(ms, left), signal);
  }
}
