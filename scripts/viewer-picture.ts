// Takes a picture of a run's training curves for the docs: `npx jiti scripts/viewer-picture.ts <run> [name]`.
import { join } from "node:path";
import { findRun } from "../src/runs/folder.js";
import { startViewer } from "../src/server/server.js";
import { packageFolder } from "../src/system/paths.js";
import { launchChromium } from "../test/viewer/chromium.js";

const WIDTH = 1180;
const MARGIN = 16;

const run = findRun(process.argv[2] ?? "latest");
const viewer = await startViewer([0], run);
const browser = await launchChromium();
try {
  const page = await browser.newPage({ viewport: { width: WIDTH, height: 1400 } });
  await page.goto(`${viewer.url}#/run?run=${run.id}`);
  await page.waitForSelector('svg[aria-label="reward"]');
  const first = await page.locator(".tiles, section").first().boundingBox();
  const last = await page.locator("section:has(.charts)").nth(1).boundingBox();
  if (!first || !last) throw new Error(`Run ${run.id} has no curves.`);
  const path = join(packageFolder, `docs/images/${process.argv[3] ?? "training"}.png`);
  const clip = { x: 0, y: first.y - MARGIN, width: WIDTH, height: last.y + last.height - first.y + 2 * MARGIN };
  await page.screenshot({ path, clip });
  console.log(path);
} finally {
  await browser.close();
  viewer.close();
}
