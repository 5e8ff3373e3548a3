import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ensurePython, readyPython } from "../../src/system/python.js";
import { basePython } from "../../src/system/python-interpreter.js";
import { until } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";

const disk = vi.hoisted(() => ({ full: false }));
vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  return { ...fs, statfsSync: (path) => (disk.full ? { bavail: 1000, bsize: 4096 } : fs.statfsSync(path)) };
});

let cache: string;
beforeEach(() => {
  cache = tempFolder();
  disk.full = false;
  vi.stubEnv("ROLLGYM_CACHE", cache);
  vi.stubEnv("ROLLGYM_PYTHON", "");
  vi.stubEnv("PIP_NO_INDEX", "1");
});
afterEach(() => vi.unstubAllEnvs());

/** Lets pip find one package, `sample`, in a folder. */
async function offerPackage() {
  const folder = tempFolder({
    "sample.py": "answer = 42\n",
    "sample-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
    "sample-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "sample-1.0.dist-info/RECORD": "",
  });
  const zip = ["-m", "zipfile", "-c", "sample-1.0-py3-none-any.whl", "sample.py", "sample-1.0.dist-info"];
  execFileSync((await basePython()).path, zip, { cwd: folder });
  vi.stubEnv("PIP_FIND_LINKS", `file://${encodeURI(folder)}`);
}

test("an install killed half way is not used, and the next call builds it afresh", async () => {
  await offerPackage();
  const [reached, hold] = [join(cache, "reached"), join(cache, "hold")];
  const check = `import os, time\nopen(${JSON.stringify(reached)}, "w")\nwhile os.path.exists(${JSON.stringify(hold)}): time.sleep(0.05)`;
  const environment = { name: "sample", requirements: ["sample==1.0"], check };
  writeFileSync(hold, "");
  const module = new URL("../../dist/system/python.js", import.meta.url);
  const source = `import { ensurePython } from "${module}"; await ensurePython(${JSON.stringify(environment)});`;
  const installer = spawn(process.execPath, ["--input-type=module", "-e", source], { stdio: "ignore" });
  await until(() => existsSync(reached));
  installer.kill("SIGKILL");
  await once(installer, "exit");
  rmSync(hold);
  const folder = join(cache, "python", readdirSync(join(cache, "python")).sort()[0]);
  writeFileSync(join(folder, "leftover"), "");
  expect(await readyPython(environment)).toBeUndefined();

  const python = await ensurePython(environment);
  expect(execFileSync(python, ["-c", "import sample; print(sample.answer)"], { encoding: "utf8" }).trim()).toBe("42");
  expect(existsSync(join(folder, "leftover"))).toBe(false);

  vi.stubEnv("ROLLGYM_PYTHON", python);
  expect(await ensurePython({ name: "other", requirements: ["sample==2.0"] })).toBe(python);
});

test("callers that come together build one environment, once", async () => {
  const log = join(cache, "builds");
  const environment = { name: "bare", requirements: [], check: `open(${JSON.stringify(log)}, "a").write("built")` };
  const pythons = await Promise.all([1, 2, 3].map(() => ensurePython(environment)));
  expect(new Set(pythons).size).toBe(1);
  expect(readFileSync(log, "utf8")).toBe("built");
});

test("a failed install gives the cause and leaves nothing to use", async () => {
  const environment = { name: "broken", requirements: [], check: "import absent_module" };
  await expect(ensurePython(environment)).rejects.toThrow(
    /No module named 'absent_module'[\s\S]*run the command again/,
  );
  expect(await readyPython(environment)).toBeUndefined();
});

test("a full disk is found before anything is installed", async () => {
  disk.full = true;
  await expect(ensurePython({ name: "big", requirements: ["torch"] })).rejects.toThrow(/needs \d GB.*ROLLGYM_CACHE/);
});
