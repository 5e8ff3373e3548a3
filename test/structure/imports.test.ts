import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";

const SOURCE = fileURLToPath(new URL("../../src", import.meta.url));

// A folder may import its own files and those of the rows above it.
const LAYERS = [
  ["core"],
  ["system"],
  ["data", "runs", "engines"],
  ["models"],
  ["scorers"],
  ["conversation"],
  ["eval"],
  ["diagnose", "train"],
  ["tasks"],
  ["integrations"],
  ["server"],
  ["project"],
  ["cli", "index.ts"],
];

const files = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));
const specifiers = (file: string) =>
  [
    ...readFileSync(join(SOURCE, file), "utf8").matchAll(
      /(?:^(?:import|export|\}) [^"\n]*?from |\bimport\()"([^"]+)"/gm,
    ),
  ].map((match) => match[1]);
const imports = new Map(
  files.map((file) => [
    file,
    specifiers(file)
      .filter((specifier) => specifier.startsWith("."))
      .map((specifier) => relative(SOURCE, join(SOURCE, dirname(file), specifier)).replace(/\.js$/, ".ts"))
      .filter((target) => files.includes(target)),
  ]),
);
const folderOf = (file: string) => file.split(sep)[0];
const layerOf = (file: string) => LAYERS.findIndex((layer) => layer.includes(folderOf(file)));

it("imports run one way, from cli down to core", () => {
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  const edges = [...imports].flatMap(([file, targets]) => targets.map((target) => [file, target]));
  expect(edges.length).toBeGreaterThan(files.length);
  expect(
    edges.filter(([file, target]) => folderOf(file) !== folderOf(target) && layerOf(target) >= layerOf(file)),
  ).toEqual([]);
});

it("no file imports itself by way of others", () => {
  const cycles = [];
  const cleared = new Set();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) return void cycles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    if (cleared.has(file)) return;
    for (const target of imports.get(file)) visit(target, [...path, file]);
    cleared.add(file);
  };
  for (const file of files) visit(file, []);
  expect(cycles).toEqual([]);
});

it("core uses no library at run time", () => {
  const used = files.filter((file) => folderOf(file) === "core").flatMap(specifiers);
  expect(used.filter((specifier) => !/^(\.\/|node:|@standard-schema\/spec$)/.test(specifier))).toEqual([]);
});
