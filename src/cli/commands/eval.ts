import type { Command } from "commander";
import { formatSummary } from "../../eval/summary-text.js";
import { type Evaluated, evaluateAll } from "../../project/evaluate.js";
import { engineSettingsShape, evalSettingsShape, samplingSettingsShape } from "../../project/settings.js";
import { findRun } from "../../runs/folder.js";
import { note } from "../../system/progress.js";
import { addSettings, addTaskSettings, namesIn, optionsFrom } from "../options.js";
import { addJson, print } from "../output.js";

export function define(command: Command): void {
  addJson(command).argument("[task]", "a task file, or a built-in task's name");
  addSettings(command, [...namesIn(evalSettingsShape), "trainSize", "valSize", "testSize", "dataSeed"]);
  addTaskSettings(command);
  addSettings(command, namesIn(samplingSettingsShape), "Sampling:");
  addSettings(command, namesIn(engineSettingsShape), "The engine, for open models:");
  command.action(async (task: string | undefined) => {
    const rows = await evaluateAll(optionsFrom(command, task));
    print(command, rows.length === 1 ? rows[0] : { rows }, () => formatRows(rows));
    for (const { model, gates, problem } of rows) {
      for (const { passed, message } of gates) note(`${passed ? "Passed" : "FAILED"}: ${model}: ${message}`);
      if (problem) note(`error: ${model}: ${problem}`);
      if (problem || gates.some(({ passed }) => !passed)) process.exitCode = 1;
    }
  });
}

function formatRows(rows: Evaluated[]): string {
  const ids = rows.map(({ run }) => run);
  const next = rows.length > 1 ? `rollgym compare ${ids.join(" ")}` : `rollgym diagnose ${ids[0]}`;
  const parts = rows.map(
    (row) => `${row.model}, run ${row.run}\n${formatSummary(row, findRun(row.run).manifest.task.metric)}`,
  );
  return [...parts, `Next: ${next}`].join("\n\n");
}
