import type { ReactNode } from "react";
import type { Query } from "../../../src/server/request-key.js";
import { Load } from "../api.js";
import { distinct, formatDifference, seriesColor, shortId } from "../format.js";
import { Empty, Mean, Notice, Section, Tiles } from "../parts/basics.js";
import { Chart, Legend } from "../parts/chart.js";
import { RunPicker } from "../parts/run-picker.js";
import { runHref } from "../route.js";
import { drawCurve, drawWarmStart, eventsOf, type Training } from "./training-charts.js";
import { Alarms, Steps } from "./training-tables.js";

const BEHAVIOUR = { turns: "model calls a rollout", tokens: "written in a rollout" };
const GUARD = {
  rewardSpread: "within a group",
  tiedGroups: "teach nothing",
  entropy: "nats a token",
  goodLogprob: "of the better replies",
  voidShare: "empty or malformed",
  cutOffShare: "out of tokens",
};

export const CurvesPage = ({ query }: { query: Query }) => (
  <Load name="runs" live>
    {(all) => {
      const runs = all.filter(({ kind }) => kind === "train");
      if (runs.length === 0)
        return (
          <Empty
            title="Nothing has been trained yet"
            commands={["rollgym demo", "rollgym train task.ts --model hf/<hub id>"]}
          >
            The curves appear here while a run trains.
          </Empty>
        );
      return (
        <>
          <h1>Training</h1>
          <RunPicker runs={runs} query={query} atFirst={4}>
            {(ids) => (
              <Curves ids={ids} live={runs.some(({ id, status }) => status === "running" && ids.includes(id))} />
            )}
          </RunPicker>
        </>
      );
    }}
  </Load>
);

export const Curves = ({ ids, live }: { ids: string[]; live: boolean }) => (
  <Load name="training" query={{ runs: ids.join() }} live={live}>
    {(runs) => <Charts runs={runs} />}
  </Load>
);

function Charts({ runs }: { runs: Training[] }) {
  const only = runs.length === 1 ? runs[0] : undefined;
  const steps = runs.flatMap((run) => eventsOf(run, "step"));
  const validations = runs.flatMap((run) => eventsOf(run, "validation"));
  const main = distinct([...runs.map(({ metric }) => metric), "reward"]);
  const scores = distinct(steps.flatMap(({ scores }) => Object.keys(scores))).filter(
    (name) => !main.includes(name) && !(name in BEHAVIOUR),
  );
  const isComponent = (name: string): boolean => runs.some(({ components }) => components.includes(name));
  const families = {
    "The reward's components": scores.filter(isComponent),
    "Other scores": scores.filter((name) => !isComponent(name)),
  };
  const metrics = distinct(steps.flatMap((step) => Object.keys(step.metrics)));
  const hasWarmStart = runs.some((run) => eventsOf(run, "warm").length > 0);
  const warmStart = hasWarmStart && (
    <Chart title="warm start" about="loss by its own steps" height={120} draw={(width) => drawWarmStart(runs, width)} />
  );
  if (steps.length + validations.length === 0) return warmStart || <Empty title="No step has been taken yet" />;

  const small = (kind: "scores" | "metrics", names: string[], abouts: Record<string, string> = {}): ReactNode =>
    names.map((name) => (
      <Chart
        key={name}
        title={name}
        about={abouts[name]}
        height={120}
        draw={(width) => drawCurve(runs, { kind, name }, width)}
      />
    ));
  const watched = { ...BEHAVIOUR, ...GUARD };
  return (
    <>
      {only?.result && <Result run={only} result={only.result} />}
      <Section title="Progress" about="By step. Click a point to see its groups.">
        <div className="charts large">
          {main.map((name) => (
            <Chart
              key={name}
              title={name}
              height={250}
              draw={(width) => drawCurve(runs, { kind: "scores", name, isMain: true }, width)}
            />
          ))}
        </div>
        <CurveLegend runs={runs} />
      </Section>
      {only && <Alarms run={only} />}
      {Object.entries(families).map(
        ([title, names]) =>
          names.length > 0 && (
            <Section key={title} title={title}>
              <div className="charts">{small("scores", names)}</div>
            </Section>
          ),
      )}
      <Section title="Behaviour and the guard's signals">
        <div className="charts">
          {small(
            "metrics",
            Object.keys(watched).filter((name) => metrics.includes(name)),
            watched,
          )}
        </div>
      </Section>
      <Section title="Updates">
        <div className="charts">
          {small(
            "metrics",
            metrics.filter((name) => !(name in watched) && steps.some((step) => step.metrics[name])),
          )}
          {warmStart}
        </div>
      </Section>
      {only && <Steps run={only} />}
    </>
  );
}

function CurveLegend({ runs }: { runs: Training[] }) {
  const has = (test: (event: Training["events"][number]) => boolean | undefined) =>
    runs.some(({ events }) => events.some(test));
  const color = runs.length === 1 ? seriesColor(0) : "var(--muted)";
  const marks = [
    { label: "validation, with its 95% interval", color, mark: "dotted-line" },
    { label: "training batch", color, mark: "thin" },
    { label: "best checkpoint", color: "var(--text)", mark: "ring" },
    has(({ type }) => type === "alarm") && { label: "alarm", color: "var(--warn)", mark: "triangle" },
    has(({ type }) => type === "rollback") && { label: "rollback", color: "var(--bad)", mark: "dashed" },
    has(({ undone }) => undone) && { label: "undone", color: "var(--muted)", mark: "dashed" },
  ].flatMap((item) => (item ? [{ ...item, key: item.label }] : []));
  const names = runs.map(({ id }, index) => ({
    key: id,
    color: seriesColor(index),
    mark: "dot",
    label: (
      <a className="mono" href={runHref(id)}>
        {shortId(id)}
      </a>
    ),
  }));
  return <Legend items={[...(runs.length > 1 ? names : []), ...marks]} />;
}

function Result({ run: { metric }, result }: { run: Training; result: NonNullable<Training["result"]> }) {
  const tests = Object.entries(result.test ?? {}).map(([stage, scores]): [string, ReactNode] => [
    `${metric} on test, ${stage}`,
    <Mean key={stage} of={scores[metric]} />,
  ]);
  const tiles: [string, ReactNode][] =
    tests.length > 0 ? tests : [[`${metric} on validation`, <Mean key="val" of={result.validation[metric]} />]];
  if (result.gain) {
    const [gain, ...rest] = formatDifference(result.gain).split(" ");
    tiles.push([
      "gain from RL, paired",
      <span key="gain" className="mean">
        <b>{gain}</b>
        <small> {rest.join(" ")}</small>
      </span>,
    ]);
  }
  tiles.push([
    "best checkpoint",
    <span key="best" className="mean">
      <b>step {result.best}</b>
      <small> chosen on validation</small>
    </span>,
  ]);
  return (
    <>
      <Tiles tiles={tiles} />
      {result.ended && <Notice>{result.ended}</Notice>}
    </>
  );
}
