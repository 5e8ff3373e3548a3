import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { FatalError, UsageError } from "../core/errors.js";

export interface Interpreter {
  path: string;
  version: string;
  /** Whether it can make an environment that has pip. Debian ships that part separately. */
  venv: boolean;
  /** The installed version of each package that was asked about and found. */
  packages: Record<string, string>;
}

const OLDEST_MINOR = 11;
const NEWEST_MINOR = 14;
const SUPPORTED = `Python 3.${OLDEST_MINOR} to 3.${NEWEST_MINOR}`;
const CANDIDATES = ["python3", "python", "python3.13", "python3.12", "python3.11", "python3.14"];

const DESCRIBE = `
import importlib.metadata, importlib.util, json, platform, sys
packages = {}
for name in sys.argv[1:]:
    try:
        packages[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        pass
venv = importlib.util.find_spec("ensurepip") is not None
print(json.dumps({"path": sys.executable, "version": platform.python_version(), "venv": venv, "packages": packages}))
`;

/** What a command's Python is and has, or undefined if it is none. */
async function describePython(command: string, packages: string[] = []): Promise<Interpreter | undefined> {
  try {
    const { stdout } = await promisify(execFile)(command, ["-c", WITHOUT_CWD + DESCRIBE, ...packages], {
      timeout: 60_000,
    });
    return JSON.parse(stdout) as Interpreter;
  } catch {
    return undefined;
  }
}

/** `python -c` imports from the current folder first, where a user's `json.py` would stand in for the real one. */
export const WITHOUT_CWD = "import sys; sys.path[:] = filter(None, sys.path)\n";

/** The interpreter that `ROLLGYM_PYTHON` names, if it is set. */
export async function ownPython(packages: string[]): Promise<Interpreter | undefined> {
  const command = process.env.ROLLGYM_PYTHON;
  if (!command) return undefined;
  const python = await describePython(command, packages);
  if (python) return python;
  throw new UsageError(`ROLLGYM_PYTHON is "${command}", which does not run as Python 3. Correct it or unset it.`);
}

/** An interpreter to build environments from. */
export async function basePython(): Promise<Interpreter> {
  const own = await ownPython([]);
  const seen: Interpreter[] = [];
  for (const command of own ? [own.path] : CANDIDATES) {
    const python = own ?? (await describePython(command));
    if (python && isSupported(python) && python.venv) return python;
    if (python) seen.push(python);
  }
  const withoutVenv = seen.find(isSupported);
  if (withoutVenv) {
    throw new FatalError(
      `${withoutVenv.path} cannot make virtual environments. On Debian and Ubuntu: sudo apt install python3-venv`,
    );
  }
  const found = seen[0] ? `${seen[0].path} is ${seen[0].version}` : "none is on the PATH";
  throw new FatalError(
    `This needs ${SUPPORTED}, and ${found}. Install one (python.org/downloads), or name yours in ROLLGYM_PYTHON.`,
  );
}

function isSupported({ version }: Interpreter): boolean {
  const [major, minor = 0] = version.split(".").map(Number);
  return major === 3 && minor >= OLDEST_MINOR && minor <= NEWEST_MINOR;
}
