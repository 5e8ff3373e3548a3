import { UsageError } from "../core/errors.js";
import { hubFile, listHubFiles } from "./hub.js";
import { DATA_FILE } from "./rows.js";
import { SPLIT_WORDS } from "./split-names.js";

/** `owner/name`, then optionally `/subset` or `/file`, `@revision` and `:split`. `hf/` may stand first. */
export const HUB_DATA = /^(?:hf\/)?(\w[\w.-]*\/\w[\w.-]*)(?:\/([^@:]+))?(?:@([^:]+))?(?::([\w-]+))?$/;

const NOT_DATA = /(^|\/)(\.|(dataset_infos?|dataset_dict|state|config)\.json$)/;

/** Downloads one split of a data set on the hub. The name that comes back has the commit in it. */
export async function hubSplit(source: string, defaultSplit: string): Promise<{ name: string; files: string[] }> {
  const [, repo, part, revision, split = defaultSplit] = HUB_DATA.exec(source) ?? [];
  if (!repo)
    throw new UsageError(`"${source}" is no data set's name. Write hf/owner/name[/subset][@revision][:split].`);
  const { commit, paths } = await listHubFiles({ repo, kind: "dataset", revision });
  const all = paths.filter(isData).sort();
  const chosen = part && all.includes(part) ? [part] : filesOfSplit(all, { repo, part, split });
  const files: string[] = [];
  for (const path of chosen) files.push((await hubFile({ repo, kind: "dataset", revision, path })) ?? path);
  return { name: `hf/${repo}${part ? `/${part}` : ""}@${commit}:${split}`, files };
}

/** Those of `train`, `val` and `test` that a data set's file names show. */
export async function hubSplitNames(source: string): Promise<string[]> {
  const [, repo = source, part, revision] = HUB_DATA.exec(source) ?? [];
  const { paths } = await listHubFiles({ repo, kind: "dataset", revision });
  const files = inPart(paths.filter(isData), part);
  return SPLIT_WORDS.filter((words) => markedAs(words, files).length > 0).map(([name = ""]) => name);
}

const isData = (path: string): boolean => DATA_FILE.test(path) && !NOT_DATA.test(path);

const inPart = (paths: string[], part?: string): string[] =>
  paths.filter((path) => !part || `/${path}/`.includes(`/${part}/`));

function markedAs(words: string[], paths: string[]): string[] {
  const pattern = new RegExp(`(^|[/._ -])(${words.map((word) => word.replace(/\W/g, ".")).join("|")})[/._ \\d-]`, "i");
  return paths.filter((path) => pattern.test(path));
}

/** Follows the hub's own convention: a split's name is a word in its files' paths, and unmarked files are `train`. */
function filesOfSplit(all: string[], { repo, part, split }: { repo: string; part?: string; split: string }): string[] {
  const candidates = inPart(all, part);
  const words = SPLIT_WORDS.find((group) => group.includes(split)) ?? [split];
  const marked = (names: string[]) => markedAs(names, candidates);
  const unmarked = words[0] === "train" && marked(SPLIT_WORDS.flat()).length === 0 ? candidates : [];
  const found = [marked([split]), marked(words), unmarked].find((paths) => paths.length > 0);
  if (!found) {
    throw new UsageError(
      `The data set ${repo}${part ? `/${part}` : ""} has no split "${split}". Name another, as in ${repo}:train. ` +
        `Its data files are: ${all.slice(0, 12).join(", ") || "none"}.`,
    );
  }
  // The same rows are often published in two formats.
  const parquet = found.filter((path) => path.endsWith(".parquet"));
  const files = parquet.length > 0 ? parquet : found;
  const families = new Map(files.map((path) => [path.replace(/[-_]?\d+(-of-\d+.*?)?(?=\.\w+(\.gz)?$)/, ""), path]));
  if (families.size === 1) return files;
  const choices = [...families.values()].slice(0, 12);
  throw new UsageError(
    `The data set ${repo} has more than one "${split}": ${choices.join(", ")}. ` +
      `Name a subset or a file, as in hf/${repo}/${choices[0]?.split("/")[0]}.`,
  );
}
