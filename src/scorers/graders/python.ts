import { availableParallelism } from "node:os";
import { messageOf, UsageError } from "../../core/errors.js";
import { createLimiter } from "../../core/pool.js";
import { ensurePython } from "../../system/python.js";
import type { Grader } from "./grader.js";
import { type GraderProcess, startGraderProcess } from "./python-process.js";
import type { SpecOf } from "./spec.js";

const DEFAULT_SECONDS = 120;
/** Importing a large package for the first time may take longer than any one grade should. */
const LEAST_LOAD_SECONDS = 120;
const MOST_PROCESSES = 4;

/**
 * The packages that OpenAI's grader image had, by the name that is imported. No other name is ever installed. Those that
 * decide a text's score keep that image's versions.
 */
const PACKAGES = new Map([
  ["rapidfuzz", ['rapidfuzz==3.10.1; python_version < "3.14"', "rapidfuzz"]],
  ["nltk", ["nltk==3.9.1"]],
  ["rouge_score", ["rouge-score==0.1.2"]],
  ["sklearn", ["scikit-learn"]],
  ["skbio", ["scikit-bio"]],
  ["yaml", ["pyyaml"]],
  ["ast_grep_py", ["ast-grep-py"]],
  ...["numpy", "scipy", "sympy", "pandas", "deepdiff", "jsonschema", "pydantic", "sqlparse", "rdkit"].map(
    (name): [string, string[]] => [name, [name]],
  ),
]);

export function requirementsOf(source: string): string[] {
  const statements = source.matchAll(/(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))/gm);
  const modules = [...statements].flatMap(([, from, list = ""]) => from ?? list.split(","));
  const names = modules.map((module) => /\w+/.exec(module)?.[0] ?? "");
  return [...new Set(names.flatMap((name) => PACKAGES.get(name) ?? []))].sort();
}

function secondsAllowed(): number {
  const given = process.env.ROLLGYM_GRADER_SECONDS;
  const seconds = given ? Number(given) : DEFAULT_SECONDS;
  if (seconds > 0 && seconds <= 3000) return seconds;
  throw new UsageError(`ROLLGYM_GRADER_SECONDS is "${given}". It must be a number above 0 and at most 3000.`);
}

/** Runs the user's `grade(sample, item)` in a few Python processes that stay alive between calls. It is no sandbox. */
export function pythonGrader({ source, where }: SpecOf<"python">): Grader {
  const inTurn = createLimiter(Math.min(MOST_PROCESSES, availableParallelism()));
  const idle: GraderProcess[] = [];
  let python: Promise<string> | undefined;
  let prepared: Promise<void> | undefined;

  async function start(): Promise<GraderProcess> {
    const seconds = Math.max(LEAST_LOAD_SECONDS, secondsAllowed());
    python ??= ensurePython({ name: "grader", requirements: requirementsOf(source) });
    const started = startGraderProcess(await python);
    const { error } = await started.ask({ source }, seconds).catch((cause) => ({ error: messageOf(cause) }));
    if (error === undefined) return started;
    started.stop();
    const mend = error.startsWith("ModuleNotFoundError") ? " Name a Python that has it in ROLLGYM_PYTHON." : "";
    throw new UsageError(`${where}: its source does not load: ${error}.${mend}`);
  }

  const prepare = (): Promise<void> => {
    prepared ??= start().then((started) => void idle.push(started));
    return prepared;
  };

  return {
    range: [0, 1],
    prepare,
    async grade({ item, sample, signal }) {
      await prepare();
      return inTurn(async () => {
        signal.throwIfAborted();
        const waiting = idle.pop();
        const worker = waiting?.alive() ? waiting : await start();
        const { value, reason, error } = await worker.ask({ sample, item }, secondsAllowed(), signal);
        idle.push(worker);
        if (value === undefined) throw new Error(`the Python grader failed: ${error}`);
        return { value, reason };
      });
    },
  };
}
