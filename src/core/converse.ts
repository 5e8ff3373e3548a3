import type { Clock } from "./clock.js";
import type { Episode } from "./episode.js";
import type { Fault } from "./rollout.js";
import { hook, type Progress } from "./rollout-progress.js";
import type { Task } from "./task.js";
import { responseFormatOf, toolAgent } from "./tool-agent.js";

const DEFAULT_MAX_USER_TURNS = 15;

/** The user and the agent take turns until one of them, or a limit, ends the rollout. */
export async function converse(task: Task, episode: Episode, clock: Clock, progress: Progress): Promise<void> {
  const { messages, signal, end } = episode;
  const outside = <T>(fault: Fault, work: () => T | Promise<T>): Promise<T> =>
    clock.during(async () => {
      try {
        return await work();
      } catch (error) {
        progress.fail(error, fault);
        throw error;
      }
    });

  const { agent = toolAgent(responseFormatOf(task)), user } = task;
  const reply = await outside("environment", () => agent(episode));
  const speak = user && (await outside("user", () => user(episode)));
  let userTurns = messages.at(-1)?.role === "user" ? 1 : 0;
  if (!speak || userTurns > 0) await reply();
  if (!speak) return end({ stop: "answered" });

  while (!signal.aborted) {
    // Asked even after the last turn allowed: a user who is content has ended the conversation in time.
    const said = await outside("user", () => hook("user", speak()));
    if (!said) return end({ stop: "user_ended" });
    if (userTurns++ >= (task.maxUserTurns ?? DEFAULT_MAX_USER_TURNS)) {
      return end({ stop: said.last ? "user_ended" : "max_user_turns" });
    }
    messages.push({ role: "user", content: said.content, reflection: said.reflection });
    await reply();
    if (said.last) return end({ stop: "user_ended" });
  }
}
