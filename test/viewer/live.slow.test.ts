import { expect, it } from "vitest";
import { formatEstimate } from "../../src/eval/summary-text.js";
import { cliJson, startCli, until } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";
import { lookupFolder } from "../train/support.js";
import { boxOf, chart, link, main, newPage, page, sees, soon, table } from "./page.js";
import { ordersFiles, ordersReply, startView } from "./support.js";

// No page is reloaded here, and each run waits at a gate, so that the CLI and the page see the same moment.

it("follows an evaluation through its start, a kill, a resume and its end", async () => {
  const cwd = tempFolder(ordersFiles(40));
  let open = 10;
  const { env } = await openaiStub(async (request) => {
    await until(() => Number(/\d+/.exec(request.messages.at(-1).content)[0]) < open);
    return ordersReply(request);
  });
  const url = await startView(cwd);
  const list = await newPage();
  await list.goto(url);
  await sees(list.locator("main"), "There are no runs here yet");

  const first = startCli(["eval", "--model", "hasty", "--trials", "2"], { cwd, env });
  await sees(list.locator("main"), "running", "10 of 40 examples", "spent", "so far", "test, unfinished");
  const [{ id, score }] = await cliJson(["runs"], { cwd });
  await sees(list.locator("main"), formatEstimate(score));
  const failedNow = async () => {
    const { failed, scored } = await cliJson(["diagnose", id], { cwd });
    return `${failed} of ${scored} rollouts failed`;
  };
  await list.goto(`${url}#/run?run=${id}&tab=diagnosis`);
  await sees(list.locator("main"), await failedNow());

  await page.goto(`${url}#/run?run=${id}&tab=variance`);
  await sees(main(), "its figures are from 10 of 40 examples", formatEstimate(score));
  await table("variance").waitFor();
  await page.evaluate("scrollTo(0, 150)");
  const box = await boxOf(chart("solved"));
  await page.mouse.move(box.x + box.width - 30, box.y + box.height / 2);
  const tip = () => chart("solved").locator('[aria-label="tip"] text');
  await tip().waitFor();
  open = 25;
  await sees(main(), "its figures are from 25 of 40 examples");
  await soon(() => chart("solved").locator("circle").count()).toBe(2 * 24);
  let pointed = "";
  await soon(async () => (pointed = /order-\d+/.exec(await tip().textContent())?.[0])).toBeTruthy();
  expect(await page.evaluate("scrollY")).toBe(150);
  await page.mouse.down();
  await page.mouse.up();
  await sees(page.getByRole("heading", { level: 1 }), pointed);
  await page.goBack();

  first.child.kill("SIGKILL");
  await sees(main(), "interrupted", "its process is gone", `rollgym eval --resume ${id}`);
  await sees(list.locator("main"), "interrupted", await failedNow());

  const second = startCli(["eval", "--resume", id, "--json"], { cwd, env });
  await sees(main(), "running");
  expect(await main().textContent()).not.toContain("its process is gone");
  open = 40;
  const { scores, spread } = JSON.parse((await second.done).stdout);
  await sees(main(), "done", formatEstimate(scores.solved), formatEstimate(spread.solved.differing));
  expect(await main().textContent()).not.toContain("unfinished");
  await sees(list.locator("main"), "done", await failedNow());
  await list.close();
});

/** With HOLD set, the second validation stops for good after ten examples. */
const HELD_TASK = `import task from "./task.ts";

let validated = 0;
export default {
  ...task,
  prompt: async ({ name }) => {
    if (process.env.HOLD && name.startsWith("val") && ++validated > 50) await new Promise(() => setInterval(() => {}, 1000));
    return "find the color";
  },
};
`;

it("follows a training run through a kill in a validation, a resume and its end", async () => {
  const cwd = lookupFolder({ "held.ts": HELD_TASK });
  const url = await startView(cwd);
  await page.goto(url);
  const schedule = ["--steps", "4", "--validate-every", "2", "--checkpoint-every", "2", "--warm-episodes", "64"];
  const first = startCli(["train", "held.ts", ...schedule, "--test-size", "20"], { cwd, env: { HOLD: "1" } });
  try {
    await sees(table("runs"), "step 2 of 4", "validation at step 2: 10 of 40 examples", "spent");
    const [{ id, score }] = await cliJson(["runs"], { cwd });
    await sees(table("runs"), `${formatEstimate(score)}correct, validation at step 0`);
    await link(id).click();
    await sees(main(), "step 2 of 4");
    await soon(() => page.getByLabel("Progress").first().textContent()).toMatch(/about .* left|longer than estimated/);
    await sees(chart("correct").locator('[aria-label="x-axis tick label"]'), "01234");
    first.child.kill("SIGKILL");
    await sees(main(), "its process is gone", "last: validation at step 2: 10 of 40 examples");
    const [killed] = await cliJson(["runs"], { cwd });
    await link("Summary").click();
    await sees(main(), killed.status, formatEstimate(killed.score));
    await page.goBack();

    const result = await cliJson(["train", "--resume", id], { cwd });
    await sees(main(), "done", ...Object.values(result.test).map(({ correct }) => formatEstimate(correct)));
    await soon(() => table("steps").getByRole("link").allTextContents()).toEqual([
      ...["step 1 (undone)", "step 2 (undone)"],
      ...["step 1", "step 2", "step 3", "step 4"],
    ]);
    expect((await main().textContent()).includes("gain from RL, paired")).toBe(result.best > 0);
    await link("step 1 (undone)").click();
    await sees(main(), "undid this pass", "validation at step 2 (attempt 1, undone)");
    await link("Setup").click();
    await link("train").click();
    await sees(main(), "36 examples");
    expect(await main().textContent()).not.toContain("damaged");
  } finally {
    first.child.kill("SIGKILL");
  }
});
