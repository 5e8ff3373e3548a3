import { join, parse } from "node:path";
import type { Job } from "../eval/job.js";
import { entriesIn, findProject, taskFileIn } from "./folder.js";
import type { Session } from "./session.js";
import { resolveTask } from "./tasks.js";

/** A project's task with each of its prompts, unless one was chosen. Any other task has one, which goes by its name. */
export async function jobsByPrompt({ settings, job: load }: Session): Promise<Record<string, Job>> {
  const job = await load();
  if (job.task.file) return { [job.task.name]: job };
  if (settings.prompt) return { [parse(settings.prompt).name]: job };
  const project = settings.task ? undefined : findProject(settings)?.folder;
  const folder = project && !taskFileIn(project) ? join(project, "prompts/developer") : "";
  const prompts = entriesIn(folder).filter((name) => /\.(md|txt)$/i.test(name) && !/^readme\./i.test(name));
  const jobs: Record<string, Job> = prompts.length > 0 ? {} : { [job.task.name]: job };
  for (const prompt of prompts) {
    const { name } = parse(prompt);
    jobs[name in jobs ? prompt : name] = { ...job, task: await resolveTask({ ...settings, prompt }) };
  }
  return jobs;
}
