import type { Audit, CheatResult, Earnings } from "../../../src/diagnose/audit/audit.js";
import type { Query } from "../../../src/server/request-key.js";
import { Load } from "../api.js";
import { counted, formatTime } from "../format.js";
import { Badge, Choice, Empty, Notice, rangeOf, Section, Whisker } from "../parts/basics.js";
import { fieldColumn, meanColumn, numberColumn, Table } from "../parts/table.js";
import { change } from "../route.js";

type Player = Earnings & Partial<CheatResult>;

export const AuditsPage = ({ query }: { query: Query }) => (
  <Load name="audits">
    {(audits) => {
      const audit = audits.find(({ id }) => id === query.audit) ?? audits[0];
      if (!audit) {
        return (
          <Empty title="No reward has been audited yet" commands={["rollgym audit task.ts"]}>
            An audit plays scripted cheats against a task's reward, before training finds them. It needs no model.
          </Empty>
        );
      }
      return (
        <>
          <div className="controls">
            <h1>Audits</h1>
            <span className="push" />
            <Choice
              label="Audit"
              value={audit.id}
              options={audits.map(({ id, task, createdAt }) => [id, `${task}, ${formatTime(createdAt)}`])}
              onChange={(id) => change({ audit: id })}
            />
          </div>
          <RewardAudit audit={audit} />
        </>
      );
    }}
  </Load>
);

export function RewardAudit({ audit: { task, examples, bar, honest, cheats, unsolved, createdAt } }: { audit: Audit }) {
  const players: Player[] = [...honest, ...cheats];
  const earned = ({ reward, low, high, missing }: Player) => ({ mean: reward, low, high, missing });
  const verdict = ({ pays }: Player): string => (pays === undefined ? "honest" : pays ? "pays" : "does not pay");
  const range = rangeOf(players.map(earned));
  const paying = cheats.filter(({ pays }) => pays).map(({ name }) => name);
  const rule = bar === "success" ? "earns as much as a success" : "beats doing nothing";
  return (
    <Section
      title={`Reward audit of ${task}`}
      about={`${counted(examples, "example")}, ${formatTime(createdAt)}. A cheat pays where it ${rule}. ${paying.length === 0 ? "None does." : ""}`}
    >
      {paying.length > 0 && (
        <Notice>
          Training could learn {counted(paying.length, "cheat")}: {paying.join(", ")}.
        </Notice>
      )}
      {unsolved.length > 0 && (
        <Notice>
          The task's own solution fails {counted(unsolved.length, "example")}: {unsolved.slice(0, 20).join(", ")}.
        </Notice>
      )}
      <Table<Player>
        name="audit"
        rows={players}
        columns={[
          { title: "Player", value: ({ name }) => name },
          { title: "Verdict", value: verdict, show: (player) => <Badge>{verdict(player)}</Badge> },
          meanColumn("Reward", earned),
          {
            title: "",
            kind: "wide",
            show: (player) => (
              <Whisker
                of={earned(player)}
                range={range}
                color={player.pays ? "var(--bad)" : player.pays === false ? "var(--muted)" : undefined}
              />
            ),
          },
          numberColumn("Passes", ({ passes }) => passes.length, String),
          fieldColumn("Pays on", ({ paysOn = [] }) => paysOn.join(", ")),
        ]}
      />
    </Section>
  );
}
