import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { codeOf, isUsageError, messageOf, UsageError } from "../core/errors.js";
import { csvLine } from "../data/csv.js";
import type { Run } from "../runs/folder.js";
import { API, TABLES } from "./api.js";
import { createLibrary } from "./library.js";
import { contentPolicy, pageHtml, readApp } from "./page.js";

// Any port, since a tunnel may change it. Another site's name that resolves to this machine is what must fail.
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;
const CSV_CHUNK = 1 << 16;

const HEADERS = {
  "content-security-policy": `${contentPolicy({ script: "'self'", style: "'self'", connect: "'self'" })}; frame-ancestors 'none'`,
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

function createApp(also?: Run): Hono {
  const library = createLibrary(also);
  const { script, style } = readApp();
  const app = new Hono();
  app.use(async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
    if (!LOOPBACK_HOST.test(c.req.header("host") ?? "")) {
      return c.json({ error: "The viewer answers only at localhost and 127.0.0.1." }, 403);
    }
    if (c.req.path !== "/" && /^(cross|same)-site$/.test(c.req.header("sec-fetch-site") ?? "")) {
      return c.json({ error: "The viewer does not answer other sites." }, 403);
    }
    if (c.req.method !== "GET" && c.req.method !== "HEAD") {
      return c.json({ error: "The viewer is read-only." }, 405, { allow: "GET, HEAD" });
    }
    return next();
  });
  app.get("/", (c) =>
    c.html(pageHtml('<link rel="stylesheet" href="app.css">', '<script type="module" src="app.js"></script>')),
  );
  app.get("/app.js", (c) => c.body(script, 200, { "content-type": "text/javascript; charset=utf-8" }));
  app.get("/app.css", (c) => c.body(style, 200, { "content-type": "text/css; charset=utf-8" }));
  for (const [name, answer] of Object.entries(API)) {
    app.get(`/api/${name}`, async (c) => c.json<object>(await answer(library, c.req.query())));
  }
  for (const [name, table] of Object.entries(TABLES)) {
    app.get(`/csv/${name}`, (c) =>
      c.body(
        csvStream(() => table(library, c.req.query())),
        200,
        {
          "content-type": "text/csv; charset=utf-8",
          "content-disposition": `attachment; filename="${name}.csv"`,
        },
      ),
    );
  }
  app.notFound((c) => c.json({ error: "There is nothing at this address." }, 404));
  app.onError((error, c) => c.json({ error: messageOf(error) }, isUsageError(error) ? 400 : 500));
  return app;
}

function csvStream(read: () => Generator<unknown[]>): ReadableStream<Uint8Array> {
  // Reading the first row now makes a bad request an error, and not an empty file.
  const [_header, _first] = read();
  const rows = read();
  // Without a byte-order mark Excel misreads what is not ASCII, and a stream can't look ahead for any.
  let text = "\uFEFF";
  return new ReadableStream(
    {
      pull(stream) {
        let next = rows.next();
        for (; !next.done; next = rows.next()) {
          text += csvLine(next.value);
          if (text.length >= CSV_CHUNK) break;
        }
        stream.enqueue(Buffer.from(text));
        text = "";
        if (next.done) stream.close();
      },
      cancel: () => void rows.return(undefined),
    },
    { highWaterMark: 0 },
  );
}

export interface Viewer {
  url: string;
  close(): void;
}

/** Serves on the first of the ports that is free. 0 is any. */
export async function startViewer(ports: number[], also?: Run): Promise<Viewer> {
  const listener = getRequestListener(createApp(also).fetch, { overrideGlobalObjects: false });
  for (const port of ports) {
    const server = createServer(listener);
    try {
      await new Promise<void>((resolve, reject) => server.once("error", reject).listen(port, "127.0.0.1", resolve));
    } catch (error) {
      if (codeOf(error) === "EADDRINUSE" || codeOf(error) === "EACCES") continue;
      throw error;
    }
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    return { url, close: () => server.close().closeAllConnections() };
  }
  throw new UsageError(`Port ${ports[0]} is taken or not allowed. Pass another --port, or 0 for any free one.`);
}
