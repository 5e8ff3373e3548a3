/** Counts the agent's own time. It stands still while we wait on queues or on a simulated user. */
export interface Clock {
  /** Stops the clock while the work runs. Pauses may overlap. */
  during<T>(work: () => Promise<T>): Promise<T>;
  /** Adds time that the agent used during a pause: a model's own latency. */
  charge(ms: number): void;
  /** Ends the count and gives the total in milliseconds. */
  stop(): number;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function startClock(limitMs: number, onExpiry: () => void): Clock {
  let usedMs = 0;
  let pauses = 0;
  let since = 0;
  let timer: NodeJS.Timeout | undefined;

  const run = (): void => {
    since = performance.now();
    if (usedMs >= limitMs) onExpiry();
    else timer = setTimeout(onExpiry, Math.min(limitMs - usedMs, LONGEST_TIMER_MS));
  };
  const pause = (): void => {
    if (pauses++ > 0) return;
    clearTimeout(timer);
    usedMs += performance.now() - since;
  };

  run();
  return {
    async during(work) {
      pause();
      try {
        return await work();
      } finally {
        if (--pauses === 0) run();
      }
    },
    charge(ms) {
      usedMs += ms;
    },
    stop() {
      pause();
      return Math.round(usedMs);
    },
  };
}
