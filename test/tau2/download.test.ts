import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { tau2Task } from "../../src/tasks/tau2/task.js";
import { tempFolder } from "../support/folders.js";
import { describeShared, shared } from "../support/shared.js";

const COMMIT = "a2c024725189473d2d7cea3a5cfdbcc67478e41f";

afterEach(() => vi.unstubAllEnvs());

/** Stands in for the repository's host, with an empty cache. */
async function repository(content: (file: string) => Buffer | string) {
  const requests: string[] = [];
  const server = createServer(({ url }, response) => {
    requests.push(url);
    response.end(content(url.split("/domains/")[1]));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  const cache = tempFolder();
  vi.stubEnv("ROLLGYM_TAU2_URL", `http://127.0.0.1:${server.address().port}/`);
  vi.stubEnv("ROLLGYM_CACHE", cache);
  return { requests, folder: (domain: string) => join(cache, "tau2", COMMIT, domain) };
}

it("keeps nothing whose checksum is wrong, and says how to do without the download", async () => {
  const { folder } = await repository(() => "[]");
  await expect(tau2Task({ domain: "retail" }).data.test()).rejects.toThrow(/its SHA-256 is .*--set data=<folder>/);
  expect(readdirSync(folder("retail"))).toEqual([]);
});

describeShared("the pinned files", () => {
  it.each([
    ["airline", 20],
    ["retail", 40],
  ])("%s: are downloaded once, and again if damaged", async (domain, count) => {
    const { requests, folder } = await repository((file) => readFileSync(shared("tau2", file)));
    const task = tau2Task({ domain });
    expect(requests).toEqual([]);
    expect(await task.data.test()).toHaveLength(count);
    const prompt = await task.prompt();
    const files = ["db.json", "policy.md", "split_tasks.json", "tasks.json"];
    expect(requests.splice(0).sort()).toEqual(files.map((file) => `/${COMMIT}/data/tau2/domains/${domain}/${file}`));
    expect(task.version).toEqual(tau2Task({ domain, data: shared("tau2") }).version);

    await tau2Task({ domain }).prompt();
    expect(requests).toEqual([]);
    writeFileSync(join(folder(domain), "policy.md"), "Anything goes.");
    expect(await tau2Task({ domain }).prompt()).toEqual(prompt);
    expect(requests).toHaveLength(1);
  });
});
