/** Runs work for each item, so many at a time, pulling items only as it needs them. The first error ends it. */
export async function forEachConcurrently<T>(
  items: Iterable<T> | AsyncIterable<T>,
  limit: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  let running = 0;
  let failure: { error: unknown } | undefined;
  let wake = (): void => {};
  const oneEnds = (): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
    });
  try {
    for await (const item of items) {
      running++;
      work(item)
        .catch((error: unknown) => {
          failure ??= { error };
        })
        .finally(() => {
          running--;
          wake();
        });
      while (running >= limit && !failure) await oneEnds();
      if (failure) break;
    }
  } finally {
    // Work in flight still writes its results, so the caller must not close anything before it ends.
    while (running > 0) await oneEnds();
  }
  if (failure) throw failure.error;
}

export type Limiter = <T>(work: () => Promise<T>) => Promise<T>;

/** Lets so many pieces of work run at once. The rest wait in order. */
export function createLimiter(limit: number): Limiter {
  let running = 0;
  const waiting: (() => void)[] = [];
  return async (work) => {
    if (running < limit) running++;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else running--;
    }
  };
}
