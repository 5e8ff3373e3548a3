import { appendFileSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, it } from "vitest";
import { z } from "zod";
import { openDataset } from "../../src/data/dataset.js";
import { findOverlap } from "../../src/data/overlap.js";
import { sampleDataset } from "../../src/data/sample.js";
import { storeVersion } from "../../src/data/store.js";
import { freshHome, jsonl } from "../support/folders.js";
import { describeShared, shared } from "../support/shared.js";
import { all, fileWith } from "./helpers.js";

const open = (source, schema?, split = "test") => openDataset(source, { split, schema, folder: "." });
const examplesOf = async (...args) => all((await open(...args)).examples());
const numbered = (count) => Array.from({ length: count }, (_, id) => ({ id, question: `Question ${id}?` }));

describe("a schema", () => {
  const schema = z.object({
    zip_code: z.string(),
    price: z.number(),
    open: z.boolean(),
    tags: z.array(z.string()),
    note: z.string().optional(),
  });
  const csv = `ID;Zip Code;PRICE;Open;Tags;Note\n007;01234;1.234,5;TRUE;"['a', ""it's""]";\n008;99;0,5;no;;hi\n`;
  const rows = [
    { zip_code: "01234", price: 1234.5, open: true, tags: ["a", "it's"] },
    { zip_code: "99", price: 0.5, open: false, tags: [], note: "hi" },
  ];

  it("names and types a table's cells, and gives the hash of the same rows in JSONL", async () => {
    const table = await open(fileWith("a.csv", csv), schema);
    expect(await all(table.examples())).toEqual([
      { id: "007", row: rows[0] },
      { id: "008", row: rows[1] },
    ]);
    const lines = (second) =>
      fileWith(
        "a.jsonl",
        jsonl([
          { ...rows[0], id: "007" },
          { ...rows[1], id: "008", ...second },
        ]),
      );
    expect((await open(lines({ zip_code: 99 }), schema)).hash).toBe(table.hash);
    expect((await open(lines({ price: 0.6 }), schema)).hash).not.toBe(table.hash);
  });

  it("still applies once the table is stored", async () => {
    freshHome();
    await storeVersion("shops", fileWith("a.csv", csv));
    expect((await examplesOf("shops:v1", schema)).map(({ row }) => row)).toEqual(rows);
  });

  it.each([
    ["9;1;1,234;no;[];", /line 4: "price" is "1,234".*thousands or decimals/],
    ["9;1;;no;[];", /line 4: "price" is empty/],
    ["9;1;1;no;a b;", /line 4: "tags".*Write a list/],
    ["007;1;1;no;[];", /line 4: the id "007" is used already \(.*line 2\)/],
  ])("names the line of the bad row %s", (row, message) =>
    expect(open(fileWith("a.csv", `${csv}${row}\n`), schema)).rejects.toThrow(message),
  );
});

it("refuses an empty set, and a function that gives its rows only once", async () => {
  await expect(open(fileWith("a.csv", "id,question\n"))).rejects.toThrow(/no examples/);
  const once = numbered(2).values();
  await expect(examplesOf(() => once)).rejects.toThrow(/2 rows became 0/);
});

it("gives identical rows without ids each an id of its own", async () => {
  const [a, b, c] = (await examplesOf([{ q: "x" }, { q: "y" }, { q: "x" }])).map(({ id }) => id);
  expect([b === a, c]).toEqual([false, `${a}-2`]);
});

it("stops when a file changes between passes, but not when it is only touched", async () => {
  const path = fileWith("a.jsonl", jsonl(numbered(2)));
  const dataset = await open(path);
  utimesSync(path, 1, 1);
  expect(await all(dataset.examples())).toHaveLength(2);
  writeFileSync(path, jsonl(numbered(2)).replace("?", "!"));
  await expect(all(dataset.examples())).rejects.toThrow(/changed during the run/);
});

it("samples by seed, whatever the order of the rows, and nests smaller samples in larger", async () => {
  const ids = async (rows, size, seed) =>
    (await all((await sampleDataset(await open(rows), { size, seed })).examples())).map(({ id }) => id).sort();
  const ten = await ids(numbered(100), 10, 1);
  expect(ten).toHaveLength(10);
  expect(await ids(numbered(100).reverse(), 10, 1)).toEqual(ten);
  expect(await ids(numbered(100), 20, 1)).toEqual(expect.arrayContaining(ten));
  expect(await ids(numbered(100), 10, 2)).not.toEqual(ten);
});

it("finds overlap by question and not by id", async () => {
  const test = await examplesOf([
    { id: 0, question: "Something new?" },
    { id: 1, Question: " question  2?", answer: "x" },
  ]);
  expect(await findOverlap(await examplesOf(numbered(3)), test)).toEqual(["1"]);
});

describe("stored versions", () => {
  let home: string;
  beforeEach(() => {
    home = freshHome();
  });

  it("are numbered, named exactly, and not stored twice", async () => {
    await storeVersion("qs", numbered(2));
    await storeVersion("qs", numbered(3));
    expect(await storeVersion("qs", numbered(3))).toMatchObject({ version: 2, added: false });
    expect(await open("qs:latest")).toMatchObject({ source: "qs:v2", count: 3 });
    expect((await open("qs:v1")).hash).toBe((await open(numbered(2))).hash);
    await expect(open("qs:v3")).rejects.toThrow(/It has v1, v2/);
    await expect(open("qz:v1")).rejects.toThrow(/Did you mean "qs"/);
  });

  it("divide a file into a test sample and the rest", async () => {
    await storeVersion("held", numbered(20), { sample: 5, split: "test" });
    expect(await storeVersion("rest", numbered(20), { except: "held:latest" })).toMatchObject({
      count: 15,
      except: "held:v1",
    });
    const ids = [...(await examplesOf("held:v1")), ...(await examplesOf("rest:v1"))].map(({ id }) => id);
    expect(new Set(ids).size).toBe(20);
  });

  it("each get their own number when added at once", async () => {
    const stored = await Promise.all([1, 2, 3].map((count) => storeVersion("qs", numbered(count))));
    expect(stored.map(({ version }) => version).sort()).toEqual([1, 2, 3]);
  });

  it("are refused when edited, from a newer format, or test rows for training", async () => {
    await storeVersion("qs", numbered(2), { split: "test" });
    await expect(open("qs:v1", undefined, "train")).rejects.toThrow(/holds test examples/);
    appendFileSync(join(home, "data/qs/v1/rows.jsonl"), '{"id":9}\n');
    await expect(open("qs:v1")).rejects.toThrow(/changed after it was stored/);
    const manifest = join(home, "data/qs/v1/manifest.json");
    writeFileSync(manifest, readFileSync(manifest, "utf8").replace('"format": 1', '"format": 2'));
    await expect(open("qs:v1")).rejects.toThrow(/newer rollgym/);
  });
});

describeShared("the Enron questions", () => {
  it("have one hash as parquet and as JSONL", async () => {
    const [parquet, lines] = await Promise.all(
      ["parquet", "jsonl"].map((x) => open(shared(`enron/questions/test.${x}`))),
    );
    expect([parquet.count, parquet.hash]).toEqual([377, lines.hash]);
  });
});
