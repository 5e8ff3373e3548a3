import type { Command } from "commander";
import { engineSettingsShape, samplingSettingsShape } from "../../project/settings.js";
import { estimateTraining, train } from "../../project/train.js";
import { formatDryRun, formatTrainResult } from "../../train/result-text.js";
import { trainSettingsShape } from "../../train/settings.js";
import { addSettings, addTaskSettings, namesIn, optionsFrom } from "../options.js";
import { addJson, print } from "../output.js";

export function define(command: Command): void {
  addJson(command)
    .argument("[task]", "a task file, or a built-in task's name")
    .option("--dry-run", "roll out a few groups, and estimate time, memory and cost");
  addSettings(command, ["model", "from", "resume"]);
  addTaskSettings(command);
  addSettings(command, namesIn(trainSettingsShape), "Training:");
  addSettings(command, namesIn(samplingSettingsShape), "Sampling:");
  addSettings(command, namesIn(engineSettingsShape), "The engine:");
  command.action(async (task: string | undefined, { dryRun }: { dryRun?: boolean }) => {
    const options = optionsFrom(command, task);
    if (dryRun) {
      const estimate = await estimateTraining(options);
      return print(command, estimate, () => formatDryRun(estimate));
    }
    const result = await train(options);
    print(command, result, () => formatTrainResult(result));
  });
}
