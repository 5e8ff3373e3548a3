import { defineTask, ownAgent, z } from "rollgym";
import { supportAgent } from "./agent.js";
import { requests } from "./requests.js";

/** The tools really run, so each rollout gets a shop that only takes notes. */
function openTestShop() {
  const done: { action: string; order: string }[] = [];
  return {
    done,
    act(action: string, order: string) {
      done.push({ action, order });
      return "ok";
    },
  };
}

export default defineTask({
  name: "ai-sdk-support",
  data: { train: requests(0, 192), val: requests(192, 24), test: requests(216, 60) },
  example: z.object({ message: z.string(), action: z.string(), order: z.string() }),
  prompt: (example) => example.message,
  setup: openTestShop,
  snapshot: (shop) => shop.done,
  agent: ownAgent(({ baseURL, apiKey, messages, state }) => supportAgent({ baseURL, apiKey }, messages, state)),
  scorers: {
    correct: ({ example, rollout: { state } }) =>
      state.length === 1 && state[0].action === example.action && state[0].order === example.order,
    right_action: ({ example, rollout: { state } }) => state.length === 1 && state[0].action === example.action,
    right_order: ({ example, rollout: { state } }) => state.length === 1 && state[0].order === example.order,
  },
  reward: { right_action: 0.5, right_order: 0.5 },
  // Shows a small model the form of a call and nothing more: any tool, on any number in the message.
  demonstrate: ({ example, tools, turn, random }) => {
    const any = <T>(items: T[]) => items[Math.floor(random() * items.length)];
    return turn > 0 ? "Done." : { tool: any(tools).name, input: { order: any(example.message.match(/\d+/g) ?? []) } };
  },
});
