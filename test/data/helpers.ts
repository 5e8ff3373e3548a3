import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { tempFolder } from "../support/folders.js";

export const fileWith = (name, content) => join(tempFolder({ [name]: content }), name);

export async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

/** A server on loopback for the length of one test. */
export async function serve(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}
