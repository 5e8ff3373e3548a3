import { useSyncExternalStore } from "react";
import { type Query, requestKey } from "../../src/server/request-key.js";

// The whole state of a view is in the address after the #, which also works in a report opened from a file.

export const href = (page: string, query?: Query): string => `#/${requestKey(page, query)}`;

function parse(hash: string): { page: string; query: Query } {
  const [, page = "", search = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { page, query: Object.fromEntries([...new URLSearchParams(search)].filter(([, value]) => value !== "")) };
}

function subscribe(onChange: () => void): () => void {
  addEventListener("hashchange", onChange);
  return () => removeEventListener("hashchange", onChange);
}

export const useRoute = () => parse(useSyncExternalStore(subscribe, () => location.hash));

/** The address of this view with some of its query changed. */
export function hrefWith(changes: Query): string {
  const { page, query } = parse(location.hash);
  return href(page, { ...query, ...changes });
}

/** A filter is no new page, so Back skips it. */
export const change = (changes: Query): void => location.replace(hrefWith(changes));

export const runHref = (run: string, tab?: string, pass?: string): string => href("run", { run, tab, pass });
