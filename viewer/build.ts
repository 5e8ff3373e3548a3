// Builds the app into dist/viewer, unless no file that went into the last build has changed.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Plugin } from "vite";

const root = fileURLToPath(new URL("..", import.meta.url));
const inRoot = (path: string): string => resolve(root, path);
const STAMP = inRoot("dist/viewer/.inputs.json");
const FIXED = ["package-lock.json", "viewer/build.ts", "dist/viewer/app.js", "dist/viewer/app.css"];

function digest(files: string[]): string {
  const hash = createHash("sha256");
  for (const file of files) hash.update(existsSync(inRoot(file)) ? readFileSync(inRoot(file)) : "missing");
  return hash.digest("hex");
}

function isFresh(): boolean {
  try {
    const { files, hash } = JSON.parse(readFileSync(STAMP, "utf8"));
    return digest(files) === hash;
  } catch {
    return false;
  }
}

if (!isFresh()) {
  // A test runner's NODE_ENV would bring in React's development build.
  process.env.NODE_ENV = "production";
  const { build } = await import("vite");
  const files = [...FIXED];
  const listInputs: Plugin = {
    name: "list-inputs",
    buildEnd() {
      const sources = [...this.getModuleIds()].filter((id) => !id.includes("node_modules") && !id.startsWith("\0"));
      files.push(...sources.map((id) => relative(root, id)));
    },
  };
  await build({
    root: inRoot("viewer"),
    configFile: false,
    logLevel: "warn",
    plugins: [listInputs],
    build: {
      outDir: inRoot("dist/viewer"),
      emptyOutDir: true,
      // The first releases with light-dark().
      target: ["chrome123", "firefox120", "safari17.5"],
      cssCodeSplit: false,
      modulePreload: false,
      reportCompressedSize: false,
      chunkSizeWarningLimit: 1000,
      license: { fileName: "licenses.md" },
      rolldownOptions: {
        input: inRoot("viewer/src/main.tsx"),
        output: { entryFileNames: "app.js", assetFileNames: "app[extname]" },
      },
    },
  });
  writeFileSync(STAMP, JSON.stringify({ files, hash: digest(files) }));
}
