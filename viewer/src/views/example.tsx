import type { Answer } from "../../../src/server/api.js";
import type { ShownMember } from "../../../src/server/examples.js";
import type { Query } from "../../../src/server/request-key.js";
import { Load } from "../api.js";
import { asText, counted, formatDuration, formatScore, isRecord, passLabel, shortId, signed } from "../format.js";
import { Badge, Choice, Facts, Notice } from "../parts/basics.js";
import { change, hrefWith, runHref } from "../route.js";
import { Conversation, LongText } from "./conversation.js";
import { ScoreList } from "./scores.js";

type Group = Answer<"group">;

export function ExamplePage({ query }: { query: Query }) {
  const { run, pass, example, besidePass, besideRun = run } = query;
  return (
    <Load name="group" query={{ run, pass, example }}>
      {(group) => (
        <>
          <Heading group={group} query={query} />
          {besidePass ? (
            <Load name="group" query={{ run: besideRun, pass: besidePass, example }}>
              {(other) => (
                <div className="columns even">
                  <Side group={other} parameter="besideRollout" query={query} showsRun={other.run !== group.run} />
                  <Side group={group} parameter="rollout" query={query} showsRun={other.run !== group.run} />
                </div>
              )}
            </Load>
          ) : (
            <Members group={group} query={query} />
          )}
        </>
      )}
    </Load>
  );
}

function Heading({ group: { run, pass, example, row, passes }, query }: { group: Group; query: Query }) {
  const fields = isRecord(row) ? Object.entries(row) : [["row", row ?? "The example's record is damaged."] as const];
  const labelled = (names: string[]) => names.map((name): [string, string] => [name, passLabel(name)]);
  const elsewhere = query.besideRun && query.besideRun !== run;
  return (
    <>
      <div className="controls">
        <div className="heading">
          <p className="muted">
            <a className="mono" href={runHref(run)}>
              {run}
            </a>{" "}
            / <a href={runHref(run, "examples", pass)}>{pass === "eval" ? "examples" : passLabel(pass)}</a>
          </p>
          <h1>{example}</h1>
        </div>
        <span className="push" />
        {passes.length > 1 && !elsewhere && (
          <>
            <Choice
              label="Pass"
              value={pass}
              options={labelled(passes)}
              onChange={(next) => change({ pass: next, rollout: undefined })}
            />
            <Choice
              label="Beside"
              none="nothing"
              value={query.besidePass}
              options={labelled(passes)}
              onChange={(besidePass) => change({ besidePass })}
            />
          </>
        )}
      </div>
      <div className="card">
        <Facts
          facts={fields
            .filter(([name]) => name !== "id")
            .map(([name, value]) => [name, <LongText key={name} text={asText(value)} most={400} />])}
        />
      </div>
    </>
  );
}

function Members({ group, query }: { group: Group; query: Query }) {
  const { members, metric } = group;
  const alone = members.length === 1 ? members[0] : members.find(({ entry }) => entry.id === query.rollout);
  return (
    <>
      {members.length > 1 && <Trials members={members} parameter="rollout" current={alone} offersAll />}
      {alone ? (
        <Rollout member={alone} metric={metric} isWide />
      ) : (
        <div className="group">
          {members.map((member) => (
            <Rollout key={member.entry.id} member={member} metric={metric} />
          ))}
        </div>
      )}
    </>
  );
}

function Side({
  group,
  parameter,
  query,
  showsRun,
}: {
  group: Group;
  parameter: string;
  query: Query;
  showsRun: boolean;
}) {
  const { members, pass, metric, run, model } = group;
  const member = members.find(({ entry }) => entry.id === query[parameter]) ?? members[0];
  return (
    <div className="stack tight">
      <h2>
        {[showsRun && `${model} (${shortId(run)})`, pass !== "eval" && passLabel(pass)].filter(Boolean).join(", ")}
      </h2>
      {members.length > 1 && <Trials members={members} parameter={parameter} current={member} />}
      {member && <Rollout member={member} metric={metric} />}
    </div>
  );
}

function Trials(props: { members: ShownMember[]; parameter: string; current?: ShownMember; offersAll?: boolean }) {
  const { members, parameter, current, offersAll } = props;
  return (
    <nav className="chips" aria-label="Trials">
      {offersAll && (
        <a href={hrefWith({ [parameter]: undefined })} aria-current={!current}>
          All {members.length} side by side
        </a>
      )}
      {members.map(({ entry: { id, trial, scores }, outcome }) => (
        <a key={id} href={hrefWith({ [parameter]: id })} aria-current={id === current?.entry.id} title={outcome}>
          <span className="outcomes">
            <i className={outcome} />
          </span>
          trial {trial}
          {typeof scores.reward === "number" && <span className="muted">{scores.reward.toFixed(2)}</span>}
        </a>
      ))}
    </nav>
  );
}

function Rollout({ member, metric, isWide }: { member: ShownMember; metric: string; isWide?: boolean }) {
  const { entry, outcome, record, advantages = [] } = member;
  const { reward } = entry.scores;
  const [first] = advantages;
  const facts = [
    entry.stop.replaceAll("_", " "),
    entry.turns && counted(entry.turns, "turn"),
    entry.outputTokens && counted(entry.outputTokens, "token"),
    formatDuration(entry.durationMs),
    entry.cached && "from the cache",
  ];
  return (
    <article className={isWide ? "rollout wide" : "rollout"} aria-label={`Trial ${entry.trial}`}>
      <header>
        <b>Trial {entry.trial}</b>
        <Badge>{outcome}</Badge>
        <span className="push" />
        <span>
          reward <b>{typeof reward === "number" ? formatScore(reward) : "missing"}</b>
        </span>
        {first !== undefined && advantages.every((value) => value === first) && (
          <span>
            advantage <b className={first > 0 ? "good" : first < 0 ? "bad" : ""}>{signed(first)}</b>
          </span>
        )}
        <small>{facts.filter(Boolean).join(" · ")}</small>
      </header>
      {record ? (
        <>
          <Conversation rollout={record.rollout} advantages={advantages} isBrief={!isWide} />
          <ScoreList record={record} metric={metric} isBrief={!isWide} />
        </>
      ) : (
        <Notice>The record of this rollout is damaged.</Notice>
      )}
    </article>
  );
}
