import { Component, type ReactNode, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { messageOf } from "../../src/core/errors.js";
import type { Query } from "../../src/server/request-key.js";
import { report } from "./api.js";
import { Empty, Notice } from "./parts/basics.js";
import { href, useRoute } from "./route.js";
import { AuditsPage } from "./views/audits.js";
import { DataPage } from "./views/data.js";
import { ExamplePage } from "./views/example.js";
import { LeaderboardPage } from "./views/leaderboard.js";
import { RunPage } from "./views/run.js";
import { RunsPage } from "./views/runs.js";
import { CurvesPage } from "./views/training.js";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/tables.css";
import "./styles/charts.css";
import "./styles/conversation.css";

const PAGES = new Map<string, { title: string; View(props: { query: Query }): ReactNode }>([
  ["", { title: "Runs", View: RunsPage }],
  ["training", { title: "Training", View: CurvesPage }],
  ["leaderboard", { title: "Leaderboard", View: LeaderboardPage }],
  ["data", { title: "Data", View: DataPage }],
  ["audits", { title: "Audits", View: AuditsPage }],
  ["run", { title: "Run", View: RunPage }],
  ["example", { title: "Example", View: ExamplePage }],
]);
const MENU = ["", "training", "leaderboard", "data", "audits"];

function App() {
  const route = useRoute();
  const { page, query } =
    report && route.page !== "example" ? { page: "run", query: { ...route.query, run: report.run } as Query } : route;
  const shown = PAGES.get(page);
  const subject = query.example ?? query.run ?? query.data;
  const place = [page, query.run, query.example, query.data].join();
  useEffect(() => {
    document.title = [subject ?? shown?.title, "rollgym"].filter(Boolean).join(" · ");
    scrollTo(0, 0);
  }, [subject, shown]);
  return (
    <>
      <header className="top">
        <a className="brand" href={href("")}>
          rollgym{report && <span className="muted"> report</span>}
        </a>
        <nav aria-label="Views">
          {!report &&
            MENU.map((name) => (
              <a
                key={name}
                href={href(name)}
                aria-current={name === (MENU.includes(page) ? page : "") ? "page" : undefined}
              >
                {PAGES.get(name)?.title}
              </a>
            ))}
        </nav>
        <ThemeSwitch />
      </header>
      <main className="stack">
        <Fallback key={place}>
          {shown ? <shown.View query={query} /> : <Empty title="There is no such page">Choose a view above.</Empty>}
        </Fallback>
      </main>
    </>
  );
}

const THEMES = ["auto", "light", "dark"];

function ThemeSwitch() {
  const [theme, setTheme] = useState(() => inStorage(() => localStorage.getItem("theme")) ?? "auto");
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
    inStorage(() => localStorage.setItem("theme", theme));
  }, [theme]);
  const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length] as string;
  return (
    <button type="button" className="quiet" onClick={() => setTheme(next)}>
      Theme: {theme}
    </button>
  );
}

/** A browser may refuse storage to a file. */
function inStorage<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/** A damaged record can have any shape, and must not leave a blank page. */
class Fallback extends Component<{ children: ReactNode }, { problem?: string }> {
  override state: { problem?: string } = {};
  static getDerivedStateFromError = (error: unknown) => ({ problem: messageOf(error) });
  override render() {
    const { problem } = this.state;
    return problem ? (
      <Notice>This view can't be drawn. A record may be damaged: {problem}</Notice>
    ) : (
      this.props.children
    );
  }
}

createRoot(document.getElementById("app") as HTMLElement).render(<App />);
