import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { UsageError } from "../core/errors.js";
import { suggest } from "../core/suggest.js";
import type { Settings } from "./settings.js";

export const PROJECTS = "projects";
export const TASK_FILES = ["task.ts", "task.mts", "task.js", "task.mjs"];

export interface Project {
  /** What finds it again from the current folder: its name, or its path where it lies elsewhere. */
  name: string;
  folder: string;
}

/**
 * The project that the settings mean: `project`, a folder given as the task, `PROJECT`, the current folder, or the only
 * one under `projects/`. The last two are no guess worth making where another task is named.
 */
export function findProject({ project, task, data }: Settings): Project | undefined {
  if (project !== undefined) return named(project, "");
  const asTask = task === undefined ? undefined : projectFolder(task);
  if (asTask) return projectAt(asTask);

  const namesTask = task !== undefined || data !== undefined;
  const chosen = process.env.PROJECT?.trim();
  // Other tools use a variable of this name, so it is an error only where nothing else says what to run.
  if (chosen && (folderOf(chosen) || !(namesTask || isProject(".")))) return named(chosen, " (PROJECT names it)");
  if (isProject(".")) return task === undefined ? projectAt(resolve()) : undefined;
  const names = projectNames();
  const only = names.length === 1 ? names[0] : names.find((name) => name === "default");
  return namesTask || only === undefined ? undefined : named(only, "");
}

/** The folder of the project with this name or path, if it can make a task. */
export function projectFolder(name: string): string | undefined {
  const folder = folderOf(name);
  return folder && isProject(folder) ? folder : undefined;
}

export const projectNames = (): string[] => entriesIn(PROJECTS).filter((name) => isProject(join(PROJECTS, name)));

/** The names in a folder, with numbers in their order (v7 before v12). Hidden files and editors' leavings are left out. */
export const entriesIn = (folder: string): string[] =>
  (isFolder(folder) ? readdirSync(folder) : [])
    .filter((name) => !/^[.~#_]|~$/.test(name))
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();

function isProject(folder: string): boolean {
  const has = (name: string) => existsSync(join(folder, name));
  return TASK_FILES.some(has) || (has("data") && ["graders_saved", "prompts/developer", "prompts/grader"].some(has));
}

function folderOf(name: string): string | undefined {
  const candidates = [resolve(PROJECTS, name), ...(basename(resolve()) === name ? [resolve()] : []), resolve(name)];
  return candidates.find(
    (folder) => isFolder(folder) && (isProject(folder) || existsSync(join(folder, "config.yaml"))),
  );
}

const projectAt = (folder: string): Project => ({
  name: folderOf(basename(folder)) === folder ? basename(folder) : folder,
  folder,
});

function named(name: string, origin: string): Project {
  const folder = folderOf(name);
  if (folder) return projectAt(folder);
  if (isFolder(join(PROJECTS, name))) {
    throw new UsageError(`${join(PROJECTS, name)} needs a task.ts, or the folders data/ and graders_saved/.`);
  }
  const names = projectNames();
  const mend = names.length > 0 ? suggest(name, names) : `Make it with \`rollgym init ${name}\`.`;
  throw new UsageError(`There is no project "${name}"${origin} under ${resolve(PROJECTS)}. ${mend}`);
}
