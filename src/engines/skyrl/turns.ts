interface Waiter {
  group: unknown;
  start(): void;
}

/** Work of one group runs together, and groups take turns in order. Work whose group is undefined runs alone. */
export function createTurns(): <T>(group: unknown, work: () => Promise<T>) => Promise<T> {
  let waiting: Waiter[] = [];
  let running = 0;
  let current: unknown;

  function admit(): void {
    const [first] = waiting;
    if (!first || (running > 0 && (current === undefined || first.group !== current))) return;
    current = first.group;
    // Work that runs alone changes the weights, so nothing that came after it may pass it.
    const barrier = waiting.findIndex(({ group }) => group === undefined);
    const goes = ({ group }: Waiter, index: number): boolean =>
      index === 0 || (group === current && (barrier < 0 || index < barrier));
    const admitted = waiting.filter(goes);
    waiting = waiting.filter((waiter, index) => !goes(waiter, index));
    running += admitted.length;
    for (const waiter of admitted) waiter.start();
  }

  return async (group, work) => {
    await new Promise<void>((start) => {
      waiting.push({ group, start });
      admit();
    });
    try {
      return await work();
    } finally {
      running--;
      admit();
    }
  };
}
