import { UsageError } from "../core/errors.js";

export const PAGE_SIZE = 50;

export interface Page<T> {
  items: T[];
  /** From 1. */
  page: number;
  hasMore: boolean;
}

/** Reads no further than the page, and keeps nothing before it. */
export function pageOf<T>(all: Iterable<T>, asked = "1", size = PAGE_SIZE): Page<T> {
  if (!/^[1-9]\d{0,8}$/.test(asked)) throw new UsageError(`The page must be a whole number from 1, not "${asked}".`);
  const page = Number(asked);
  const items: T[] = [];
  let toSkip = (page - 1) * size;
  for (const item of all) {
    if (items.length === size) return { items, page, hasMore: true };
    if (toSkip-- <= 0) items.push(item);
  }
  return { items, page, hasMore: false };
}

export const mapPage = <T, U>(page: Page<T>, change: (item: T) => U): Page<U> => ({
  ...page,
  items: page.items.map(change),
});
