import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { localEmbedder } from "../../src/engines/local/embedder.js";
import { localEngine } from "../../src/engines/local/engine.js";
import { workerEnvironment } from "../../src/engines/local/environment.js";
import { mergeAdapter } from "../../src/engines/local/merge.js";
import { ensurePython } from "../../src/system/python.js";
import { cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { tinyModel } from "../support/tiny-model.js";

let python: string;
beforeAll(async () => {
  python = await ensurePython(workerEnvironment());
});
afterEach(() => vi.unstubAllEnvs());

const inPython = (code: string, ...args: string[]) =>
  JSON.parse(execFileSync(python, ["-c", code, ...args], { encoding: "utf8", stdio: "pipe" }));

function closing<T extends { close(): unknown }>(resource: T) {
  onTestFinished(async () => void (await resource.close()));
  return resource;
}

test("a merged model loads in plain transformers and gives the adapter's log-probabilities", async () => {
  const [adapter, folder] = [tempFolder(), tempFolder()];
  const data = [{ tokens: [1, 50, 60, 70], weights: [0, 0, 0, 1] }];
  const engine = closing(localEngine(tinyModel()));
  const learner = await engine.open({ rank: 4, seed: 1 });
  const before = await learner.forwardBackward(data, { name: "cross_entropy" });
  await learner.optimStep({ learningRate: 3e-3 });
  await learner.save(adapter);
  const [[, , , trained]] = await engine.logprobs(await learner.snapshot(), data);
  expect(trained).toBeGreaterThan(before.logprobs[0][3] + 0.5);

  await mergeAdapter({ model: tinyModel(), adapter, folder });
  const [logprob, chat] = inPython(
    `import json, sys, torch, transformers
logits = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])(torch.tensor([[1, 50, 60]])).logits
chat = transformers.AutoTokenizer.from_pretrained(sys.argv[1]).apply_chat_template([{"role": "user", "content": "yes"}], tokenize=False)
print(json.dumps([logits[0, -1].log_softmax(-1)[70].item(), chat]))`,
    folder,
  );
  expect(logprob).toBeCloseTo(trained, 3);
  expect(chat).toBe("<|im_start|>user\nyes<|im_end|>\n");
});

test("a real embedding model puts texts of like meaning close, whatever shares their batch", async () => {
  const embedder = closing(localEmbedder("sentence-transformers/all-MiniLM-L6-v2"));
  const texts = ["When is the invoice due?", "What is the deadline for paying the bill?", "Otters eat sea urchins."];
  const [invoice, bill, otters, ...odd] = await embedder.embed([...texts, "", "long ".repeat(5000), "cut \ud83d"]);
  const dot = (a: number[], b: number[]) => a.reduce((total, value, index) => total + value * b[index], 0);
  for (const vector of [invoice, ...odd]) expect(dot(vector, vector)).toBeCloseTo(1, 4);
  expect(dot(invoice, bill)).toBeGreaterThan(dot(invoice, otters) + 0.3);
  expect(dot(invoice, (await embedder.embed([texts[0]]))[0])).toBeCloseTo(1, 4);
});

test("the model's own pooling is used", async () => {
  const folder = tempFolder();
  cpSync(tinyModel(), folder, { recursive: true });
  mkdirSync(join(folder, "pool"));
  writeFileSync(join(folder, "modules.json"), '[{"path": "pool", "type": "sentence_transformers.models.Pooling"}]');
  writeFileSync(join(folder, "pool/config.json"), '{"pooling_mode_cls_token": true}');
  // In a causal model the first token's state knows nothing of the rest.
  const [one, same, other] = await closing(localEmbedder(folder)).embed(["red yes", "red no", "blue yes"]);
  expect(same).toEqual(one.map((value) => expect.closeTo(value, 5)));
  expect(other).not.toEqual(one.map((value) => expect.closeTo(value, 2)));
});

test.each([
  ["GatedRepo", 403, /is gated\. Accept its terms.*HF_TOKEN is valid/],
  ["RepoNotFound", 404, /no model example\/model.*Check the name/],
])("the hub's %s becomes a message with the mend", async (code, status, message) => {
  const tokens = new Set();
  const hub = createServer((request, response) => {
    tokens.add(request.headers.authorization);
    response.writeHead(status, { "X-Error-Code": code }).end();
  });
  await once(closing(hub).listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${hub.address().port}`);
  vi.stubEnv("HF_HOME", tempFolder());
  vi.stubEnv("HF_TOKEN", "hf_example");
  const error = await closing(localEngine("example/model"))
    .info()
    .catch((error) => error);
  expect(error).toMatchObject({ name: "UsageError", message: expect.stringMatching(message) });
  expect(error.message).not.toContain("hf_example");
  expect(tokens).toContain("Bearer hf_example");
});

test("setup reports an environment that works", async () => {
  const ready = await cliJson(["setup"], { cwd: tempFolder() });
  expect(ready).toMatchObject({ python, precision: expect.stringMatching(/^(fp32|bf16)$/) });
});
