import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { grader } from "../../src/scorers/graders/load.js";
import { requirementsOf } from "../../src/scorers/graders/python.js";
import { cli, cliJson, startCli, until } from "../support/cli.js";
import { jsonl, tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";
import { rolloutOf, scoresOf } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

const python = (source: string) => ({ type: "python", name: "own", source });
const returning = (expression: string, imports = "") =>
  `${imports}\ndef grade(sample, item):\n    return ${expression}\n`;

/** Grades one reply after another with the same grader. */
async function grade(source: string, ...replies: string[]) {
  const scorers = { own: grader(python(source)) };
  const scores = [];
  for (const reply of replies)
    scores.push((await scoresOf({ scorers }, { answer: "é 😀" }, [rolloutOf(reply)]))[0].own);
  return scores;
}
const valuesOf = (scores) => scores.map(({ value }) => value);

test("one process serves many calls, whatever the grader prints or reads", async () => {
  const source = `
import os, sys
calls = 0
def grade(sample, item):
    global calls
    calls += 1
    print('{"value": 99}', flush=True)
    os.write(1, b"x" * 200000)
    sys.stdin.read()
    return calls + (sample["output_text"] == item["answer"]) / 2`;
  expect(valuesOf(await grade(source, "no", "é 😀", "\n\u2028\ud800"))).toEqual([1, 2.5, 3]);
});

test("an error, an exit, a bad value or a hang loses one score, and the next call works", async () => {
  vi.stubEnv("ROLLGYM_GRADER_SECONDS", "4");
  const faults = ["1 / 0", "None", "'0.5'", "float('nan')", "sys.exit(3)", "os._exit(3)", "time.sleep(600)"];
  const scores = await grade(returning('eval(sample["output_text"])', "import os, sys, time"), ...faults, "True");
  expect(valuesOf(scores)).toEqual([...faults.map(() => null), 1]);
  expect(scores[0].error).toContain("ZeroDivisionError: division by zero (line 3 of the source)");
  expect(scores[5].error).toContain("status 3");
  expect(scores[6].error).toContain("no score within 4 s");
});

test("a reply that is not the JSON that the grader reads scores 0", async () => {
  expect(valuesOf(await grade(returning('sample["output_json"]["n"]'), '{"n":2}', "two"))).toEqual([2, 0]);
  expect(valuesOf(await grade(returning('sample.get("output_json", {}).get("n", 5)'), "two"))).toEqual([5]);
});

test("keys are not in its environment", async () => {
  vi.stubEnv("OPENAI_API_KEY", "sk-test");
  expect(valuesOf(await grade(returning('"OPENAI_API_KEY" in os.environ', "import os"), ""))).toEqual([0]);
});

test("the usual packages are installed on demand, and no others", async () => {
  const imports = "import nltk.stem as s, rouge_score\nfrom rapidfuzz import fuzz";
  expect(valuesOf(await grade(returning('fuzz.ratio(sample["output_text"], "ab")', imports), "ac"))).toEqual([50]);
  expect(requirementsOf("import os, yaml as y\n    from sklearn.metrics import f1\nimport other")).toEqual([
    "pyyaml",
    "scikit-learn",
  ]);
});

async function project(source: string) {
  const stub = await openaiStub(() => "four");
  const cwd = tempFolder({
    "data.jsonl": jsonl([4, 5].map((length) => ({ item: { question: `Say ${length} letters`, length } }))),
    "prompt.txt": "{{item.question}}",
    "grader.json": JSON.stringify(python(source)),
  });
  const args = "eval --data data.jsonl --prompt prompt.txt --grader grader.json --model agent".split(" ");
  return { stub, args, options: { cwd, env: stub.env } };
}

test("the CLI scores with it and then exits", async () => {
  const { args, options } = await project(returning('len(sample["output_text"]) == item["length"]'));
  expect((await cliJson(args, options)).scores.own).toMatchObject({ mean: 0.5, missing: 0 });
});

test.each([
  ["def grade(sample, item)\n    return 1", "SyntaxError"],
  ["def score(sample, item): return 1", "must define grade"],
  ["def grade(sample): return 1", "two arguments"],
  [returning("1", "import no_such_package"), "ROLLGYM_PYTHON"],
])("source that does not load is refused before any model is called, case %#", async (source, message) => {
  const { stub, args, options } = await project(source);
  expect(await cli(args, options)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  expect(stub.requests).toEqual([]);
});

test.skipIf(process.platform !== "linux")("a grader in an endless loop ends when the run is killed", async () => {
  const source =
    'import os\ndef grade(sample, item):\n    open("pid", "w").write(str(os.getpid()))\n    while True: pass';
  const { args, options } = await project(source);
  const { child, output } = startCli([...args, "--limit", "1"], options);
  const file = join(options.cwd, "pid");
  await until(() => child.exitCode !== null || (existsSync(file) && readFileSync(file, "utf8")));
  expect(child.exitCode, output.stderr).toBeNull();
  const status = `/proc/${readFileSync(file, "utf8")}/status`;
  const running = () => existsSync(status) && !/State:\s+Z/.test(readFileSync(status, "utf8"));
  expect(running()).toBe(true);
  child.kill("SIGKILL");
  await until(() => !running());
});
