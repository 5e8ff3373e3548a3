import { type ReactNode, useEffect, useMemo, useState } from "react";
import { messageOf } from "../../src/core/errors.js";
import type { Answer, Endpoint } from "../../src/server/api.js";
import type { Report } from "../../src/server/report.js";
import { type Query, requestKey } from "../../src/server/request-key.js";
import { Notice } from "./parts/basics.js";

const POLL_MS = 2000;
const QUIET_MS = 300;

const embedded = document.getElementById("report")?.textContent;

/** Set where this page is an exported file, with no server behind it. */
export const report: Report | undefined = embedded ? JSON.parse(embedded) : undefined;

/** The answer as JSON text, so that a poll which brings nothing new draws nothing again. */
async function ask(key: string, signal: AbortSignal): Promise<string> {
  if (report) {
    const stored = report.answers[key] ?? { error: "The report leaves this out. `rollgym view` shows the whole run." };
    if ("error" in stored) throw new Error(stored.error);
    return JSON.stringify(stored.value);
  }
  const response = await fetch(`api/${key}`, { signal }).catch(() => {
    throw new Error("The viewer's server does not answer. Start it again with `rollgym view`.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response.text();
}

const underWay = new Set<Promise<unknown>>();

/** The server does one thing at a time, so what the page is waiting for goes first. */
async function askInTurn(key: string, signal: AbortSignal, canWait?: boolean): Promise<string> {
  if (canWait) {
    do {
      await Promise.allSettled([...underWay]);
      await new Promise((resolve) => setTimeout(resolve, QUIET_MS));
    } while (underWay.size > 0 && !signal.aborted);
    return ask(key, signal);
  }
  const answer = ask(key, signal);
  underWay.add(answer);
  return answer.finally(() => underWay.delete(answer));
}

interface Request<Name extends Endpoint> {
  name: Name;
  query?: Query;
  canWait?: boolean;
  /** Asks again every two seconds, for as long as this holds. */
  live?: boolean | ((answer: Answer<Name>) => boolean);
}

/** The last answer stays while the next one loads, so that controls keep their place and focus. */
export function useAnswer<Name extends Endpoint>({ name, query, live, canWait }: Request<Name>) {
  const key = requestKey(name, query);
  const [state, setState] = useState<{ key?: string; text?: string; value?: Answer<Name>; error?: string }>({});
  const isLive = !report && (typeof live === "function" ? state.value !== undefined && live(state.value) : live);
  const [polls, setPolls] = useState(0);
  const [settled, setSettled] = useState<string>();
  // The end of a live run takes one last request, for what it wrote since the last poll.
  const round = `${key} ${polls} ${live === true}`;

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    askInTurn(key, signal, canWait)
      .then((text) => {
        if (signal.aborted) return;
        setState((old) =>
          old.key === key && old.text === text && !old.error ? old : { key, text, value: JSON.parse(text) },
        );
      })
      .catch((error) => {
        if (!signal.aborted) setState((old) => ({ ...(old.key === key && old), key, error: messageOf(error) }));
      })
      .finally(() => signal.aborted || setSettled(round));
    return () => controller.abort();
  }, [key, round, canWait]);

  useEffect(() => {
    if (!isLive || settled !== round) return;
    const timer = setTimeout(() => setPolls((count) => count + 1), POLL_MS);
    return () => clearTimeout(timer);
  }, [isLive, settled, round]);

  return { value: state.value, error: state.key === key ? state.error : undefined, isLoading: state.key !== key };
}

export function Load<Name extends Endpoint>(props: Request<Name> & { children(answer: Answer<Name>): ReactNode }) {
  const { value, error, isLoading } = useAnswer(props);
  const { children } = props;
  const content = useMemo(() => (value === undefined ? undefined : children(value)), [value, children]);
  return (
    <div className="stack" aria-busy={isLoading}>
      {error && <Notice>{error}</Notice>}
      {value !== undefined ? content : isLoading && <p className="loading">Loading…</p>}
    </div>
  );
}
