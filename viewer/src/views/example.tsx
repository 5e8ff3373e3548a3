import type { Answer } from "../../../src/server/api.js";
import type { ShownMember } from "../../../src/server/examples.js";
import { parseRequest, type Query } from "../../../src/server/request-key.js";
import type { Target } from "../../../src/server/sheet.js";
import { Load, useAnswer } from "../api.js";
import { counted, formatDuration, formatScore, shortId, signed } from "../format.js";
import { Badge, ChangeLink, Choice, Notice } from "../parts/basics.js";
import { PassName } from "../parts/progress.js";
import { holdsPass, report } from "../report.js";
import { change, href, runHref, useKeys } from "../route.js";
import { Conversation, RowFacts } from "./conversation.js";
import { ScoreList } from "./scores.js";

type Group = Answer<"group">;

export function ExamplePage({ query }: { query: Query }) {
  const { run, pass, example, pool, besidePass, besideRun = run, besidePool, list } = query;
  return (
    <>
      {list && <Stepper list={list} query={query} />}
      <Load name="group" query={{ run, pass, example, pool }}>
        {(group) => (
          <>
            <Heading group={group} query={query} />
            {besidePass ? (
              <Load name="group" query={{ run: besideRun, pass: besidePass, example: group.example, pool: besidePool }}>
                {(other, isLoading) => !isLoading && <Sides before={other} after={group} query={query} />}
              </Load>
            ) : (
              <Members group={group} query={query} />
            )}
          </>
        )}
      </Load>
    </>
  );
}

/** Moves through the list that led here, in its order. Each move replaces the last, so that Back returns to the list. */
function Stepper({ list, query }: { list: string; query: Query }) {
  const { example, rollout } = query;
  const { path, query: asked } = parseRequest(list);
  // A list of one pass is followed even while its example is looked at in another.
  const pass = asked.pass === "train" ? query.pass : asked.pass;
  const { value, isLoading } = useAnswer({ name: "neighbours", query: { list, example, pass, rollout } });
  const placeOf = (target: Target): Query => ({
    example: target.example,
    pass: target.pass ?? asked.pass,
    rollout: target.rollout,
    besideRollout: undefined,
  });
  const goTo = (target?: Target) => (target && !isLoading ? () => change(placeOf(target)) : undefined);
  useKeys({ j: goTo(value?.next), k: goTo(value?.previous) });
  const within = [
    asked.cluster ?? (path === "flips" ? "flipped" : path),
    asked.show,
    asked.find && `with "${asked.find}"`,
  ]
    .filter(Boolean)
    .join(", ");
  return (
    <nav className="pager stepper" aria-label="In this list" aria-busy={isLoading}>
      {value?.previous && (
        <ChangeLink to={placeOf(value.previous)}>
          ← Previous <kbd>k</kbd>
        </ChangeLink>
      )}
      <span className="muted">
        {value &&
          (value.position ? `${value.position} of ${value.total} (${within})` : `No longer in the list (${within})`)}
      </span>
      {value?.next && (
        <ChangeLink to={placeOf(value.next)}>
          Next <kbd>j</kbd> →
        </ChangeLink>
      )}
    </nav>
  );
}

function Heading({ group, query }: { group: Group; query: Query }) {
  const { run, pass, example, row, passes, members, teacher } = group;
  const options = passes
    .filter(({ name }) => holdsPass(name))
    .map(({ name, label }): [string, string] => [name, label]);
  const shown = passes.find(({ name }) => name === pass);
  const elsewhere = query.besideRun && query.besideRun !== run;
  return (
    <>
      <div className="controls">
        <div className="heading">
          {report && !report.run ? (
            <a href={href("")}>Comparison</a>
          ) : (
            <p className="muted">
              <a className="mono wrap" href={runHref(run)}>
                {run}
              </a>{" "}
              / <a href={runHref(run, "examples", pass)}>{shown?.label ?? pass}</a>
            </p>
          )}
          <h1>{example}</h1>
        </div>
        <span className="push" />
        {options.length > 1 && !elsewhere && (
          <>
            <Choice
              label="Pass"
              value={pass}
              options={options}
              onChange={(next) => change({ pass: next, rollout: undefined })}
            />
            <Choice
              label="Beside"
              none="nothing"
              value={query.besidePass}
              options={options}
              onChange={(besidePass) => change({ besidePass, besideRollout: undefined })}
            />
          </>
        )}
      </div>
      <div className="card">
        <RowFacts row={row} />
      </div>
      {members.some(({ advantages }) => advantages) && (
        <p className="muted">
          {teacher?.onPolicy
            ? "A turn's advantage grows with how likely the teacher finds its tokens, and holds the reward's part where that counts too."
            : "A rollout's advantage is how much better it did than the others in its group."}{" "}
          Training makes those above 0 more likely, and those below less.
        </p>
      )}
    </>
  );
}

/** Opens on the two trials that differ most, in the direction in which the example's mean moved. */
function Sides({ before, after, query }: { before: Group; after: Group; query: Query }) {
  const score = query.score ?? after.metric;
  const ranked = ({ members }: Group) =>
    members
      .flatMap((member) => {
        const value = member.entry.scores[score];
        return typeof value === "number" ? [{ member, value }] : [];
      })
      .sort((a, b) => a.value - b.value);
  const meanOf = (group: Group): number =>
    ranked(group).reduce((sum, { value }, _, all) => sum + value / all.length, 0);
  const hasRisen = meanOf(after) >= meanOf(before);
  const showsRun = before.run !== after.run;
  return (
    <div className="columns even">
      <Side
        group={before}
        parameter="besideRollout"
        query={query}
        showsRun={showsRun}
        atFirst={ranked(before).at(hasRisen ? 0 : -1)?.member}
      />
      <Side
        group={after}
        parameter="rollout"
        query={query}
        showsRun={showsRun}
        atFirst={ranked(after).at(hasRisen ? -1 : 0)?.member}
      />
    </div>
  );
}

function Members({ group, query }: { group: Group; query: Query }) {
  const { members } = group;
  const alone = members.length === 1 ? members[0] : members.find(({ entry }) => entry.id === query.rollout);
  return (
    <>
      {query.rollout && group.example === query.example && !members.some(({ entry }) => entry.id === query.rollout) && (
        <Notice>This example no longer has the rollout {query.rollout}.</Notice>
      )}
      {members.length > 1 && <Trials members={members} parameter="rollout" current={alone} offersAll />}
      {alone ? (
        <Rollout member={alone} group={group} isWide />
      ) : (
        <div className="group">
          {members.map((member) => (
            <Rollout key={member.entry.id} member={member} group={group} />
          ))}
        </div>
      )}
    </>
  );
}

function Side(props: { group: Group; parameter: string; query: Query; showsRun: boolean; atFirst?: ShownMember }) {
  const { group, parameter, query, showsRun, atFirst } = props;
  const { members, pass, run, model, passes } = group;
  const member = members.find(({ entry }) => entry.id === query[parameter]) ?? atFirst ?? members[0];
  const shown = passes.find(({ name }) => name === pass);
  return (
    <div className="stack tight">
      <h2 className="wrap">
        {showsRun && `${model} (${shortId(run)}), `}
        {shown && <PassName of={shown} />}
      </h2>
      {members.length > 1 && <Trials members={members} parameter={parameter} current={member} />}
      {member && <Rollout member={member} group={group} />}
    </div>
  );
}

function Trials(props: { members: ShownMember[]; parameter: string; current?: ShownMember; offersAll?: boolean }) {
  const { members, parameter, current, offersAll } = props;
  return (
    <nav className="chips" aria-label="Trials">
      {offersAll && (
        <ChangeLink to={{ [parameter]: undefined }} isCurrent={!current}>
          All {members.length} side by side
        </ChangeLink>
      )}
      {members.map(({ entry: { id, trial, scores }, outcome, run }) => (
        <ChangeLink key={id} to={{ [parameter]: id }} isCurrent={id === current?.entry.id} title={outcome}>
          <span className="outcomes">
            <i className={outcome} />
          </span>
          trial {trial}
          {run && <code>{shortId(run)}</code>}
          {typeof scores.reward === "number" && <span className="muted">{scores.reward.toFixed(2)}</span>}
        </ChangeLink>
      ))}
    </nav>
  );
}

function Rollout({ member, group, isWide }: { member: ShownMember; group: Group; isWide?: boolean }) {
  const { entry, outcome, record, advantages = [] } = member;
  const { reward } = entry.scores;
  const [first] = advantages;
  const facts = [
    entry.stop.replaceAll("_", " "),
    entry.turns && counted(entry.turns, "model call"),
    entry.outputTokens && counted(entry.outputTokens, "token"),
    entry.durationMs && formatDuration(entry.durationMs),
    member.run && `run ${shortId(member.run)}`,
    entry.cached && "from the cache",
  ];
  return (
    <article className={isWide ? "rollout wide" : "rollout"} aria-label={`Trial ${entry.trial}`}>
      <header>
        <b>Trial {entry.trial}</b>
        <Badge>{outcome}</Badge>
        <span className="push" />
        {reward !== undefined && (
          <span>
            reward <b>{reward === null ? "missing" : formatScore(reward)}</b>
          </span>
        )}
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
          <ScoreList record={record} metric={group.metric} rewardParts={group.rewardParts} isBrief={!isWide} />
        </>
      ) : (
        <Notice>The record of this rollout is damaged.</Notice>
      )}
    </article>
  );
}
