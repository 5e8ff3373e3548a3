/** Uniform on [0, 1). */
export type Random = () => number;

/** A 31-bit seed made from any parts, so that one run seed gives each rollout and each shuffle its own. */
export function deriveSeed(...parts: (string | number)[]): number {
  let hash = 0x811c9dc5;
  const text = parts.join("\u0000");
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return mix(hash) >>> 1;
}

/** A counter passed through an integer hash: the same on every platform, and not for secrets. */
export function createRandom(seed: number): Random {
  let counter = mix(seed);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    return mix(counter) / 2 ** 32;
  };
}

function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

export function shuffled<T>(items: readonly T[], random: Random): T[] {
  const result = [...items];
  for (let i = result.length - 1; i > 0; i--) {
    const j = Math.floor(random() * (i + 1));
    [result[i], result[j]] = [result[j] as T, result[i] as T];
  }
  return result;
}

export function pick<T>(items: readonly T[], random: Random): T {
  if (items.length === 0) throw new RangeError("There is nothing to pick from.");
  return items[Math.floor(random() * items.length)] as T;
}
