import { counted, formatEstimate } from "../../eval/summary-text.js";
import { table } from "../../system/table.js";
import { listSome } from "../diagnosis-text.js";
import type { Audit, CheatResult, Earnings } from "./audit.js";

export function formatAudit({ task, examples, bar, honest, cheats, unsolved }: Audit): string {
  const row = ({ name, reward: mean, passes, ...interval }: Earnings) => [
    name,
    formatEstimate({ mean, ...interval }),
    passes.length,
  ];
  const verdict = ({ pays, paysOn }: CheatResult): string =>
    paysOn.length === 0 ? "" : `${pays ? "PAYS" : "pays only"} on ${paysOn.length}`;
  const rows = [
    ["honest", "reward", "passes"],
    ...honest.map(row),
    [],
    ["cheat"],
    ...cheats.map((cheat) => [...row(cheat), verdict(cheat)]),
  ];
  const paying = cheats.filter(({ pays }) => pays);
  const why = ({ pads }: CheatResult): string =>
    pads
      ? `raises the reward of a ${pads}`
      : bar === "success"
        ? "earns as much as a success"
        : "passes, or beats doing nothing,";
  return [
    `Audit of ${task} on ${counted(examples, "example")}. Means with 95% intervals.`,
    table(rows, { indent: "  ", right: [2] }),
    ...(bar === "success"
      ? []
      : [
          "The task has no `solve` that passes, so a cheat pays where it beats doing nothing. Add one for a sharper audit.",
        ]),
    ...(unsolved.length > 0
      ? [
          `The task's own \`solve\` fails ${counted(unsolved.length, "example")}, which may be broken: ${listSome(unsolved)}.`,
        ]
      : []),
    cheats
      .filter(({ paysOn }) => paysOn.length > 0)
      .map((cheat) => `${cheat.name} ${why(cheat)} on ${listSome(cheat.paysOn)}.`)
      .join("\n"),
    paying.length === 0
      ? "No cheat pays."
      : `Training could learn ${counted(paying.length, "cheat")}. Mend the reward, or leave those examples out.`,
  ]
    .filter(Boolean)
    .join("\n\n");
}
