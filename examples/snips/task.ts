// Snips (Coucke et al. 2018, CC0): turn a spoken request into one call to one of seven tools. See docs/training.md.
//   --set data=<folder>   holds train.jsonl and test.jsonl, whose rows are { id, text, intent, slots: [{ name, value }] }
import { resolve } from "node:path";
import { defineTask, groupScorer, type Rollout, scorer, tool, z } from "rollgym";

const TOOLS = {
  AddToPlaylist: ["Adds music to a playlist.", "artist entity_name music_item playlist playlist_owner"],
  BookRestaurant: [
    "Books a table.",
    "city country cuisine facility party_size_description party_size_number poi restaurant_name restaurant_type " +
      "served_dish sort spatial_relation state timeRange",
  ],
  GetWeather: [
    "Gives the forecast.",
    "city condition_description condition_temperature country current_location geographic_poi spatial_relation " +
      "state timeRange",
  ],
  PlayMusic: ["Plays music.", "album artist genre music_item playlist service sort track year"],
  RateBook: [
    "Rates a book.",
    "best_rating object_name object_part_of_series_type object_select object_type rating_unit rating_value",
  ],
  SearchCreativeWork: ["Finds a book, show, game or other work.", "object_name object_type"],
  SearchScreeningEvent: [
    "Finds when and where films are shown.",
    "location_name movie_name movie_type object_location_type object_type spatial_relation timeRange",
  ],
} as const;

const request = z.object({
  text: z.string(),
  intent: z.string(),
  slots: z.array(z.object({ name: z.string(), value: z.string() })),
});
type Request = z.infer<typeof request>;

const argumentsOf = ({ slots }: Request) => Object.fromEntries(slots.map(({ name, value }) => [name, value]));

/** An argument as `name=value`, whatever its case and spacing. */
const tidy = (pair: string): string => pair.toLowerCase().replace(/\s+/g, " ").replace("= ", "=").trim();

const pairsOf = (input: object): string[] => Object.entries(input).map(([name, value]) => tidy(`${name}=${value}`));

/**
 * The tool's name and each argument count as one item. The wrong tool and several calls get nothing. A line of the
 * compact format that was refused, as for an unknown or repeated name, is never exact, but keeps the credit for its
 * right arguments. Up to a third of early samples are such lines, and paying them nothing favours writing less.
 */
function grade(example: Request, { messages, output }: Rollout) {
  const [call, ...more] = messages.flatMap((message) => (message.role === "assistant" && message.toolCalls) || []);
  if (call?.name !== example.intent || more.length > 0) return { exact: 0, f1: 0, recall: 0 };
  const given = output ? pairsOf(output) : call.arguments.replace(call.name, "").split("|").map(tidy);
  const wanted = pairsOf(argumentsOf(example));
  const right = 1 + wanted.filter((pair) => given.includes(pair)).length;
  const f1 = (2 * right) / (2 + given.length + wanted.length);
  return { exact: Number(Boolean(output) && f1 === 1), f1, recall: right / (1 + wanted.length) };
}

const REWARD = { f1: 1, exact: 0.5 };
const rewardOf = ({ f1, exact }: ReturnType<typeof grade>): number => REWARD.f1 * f1 + REWARD.exact * exact;

export default ({ data = "." }: { data?: string }) =>
  defineTask({
    name: "snips",
    data: { train: resolve(data, "train.jsonl"), test: resolve(data, "test.jsonl") },
    example: request,
    prompts: { system: "Call one tool. Copy its arguments from the request, word for word." },
    prompt: ({ text }, _state, { system = "" }) => [
      { role: "system", content: system },
      { role: "user", content: text },
    ],
    tools: Object.fromEntries(
      Object.entries(TOOLS).map(([name, [description, parameters]]) => {
        const input = z.object(Object.fromEntries(parameters.split(" ").map((key) => [key, z.string().optional()])));
        return [name, tool({ description, input, final: true, run: () => "Done." })];
      }),
    ),
    demonstrate: ({ example }) => ({ tool: example.intent, input: argumentsOf(example) }),
    scorers: {
      call: scorer({ outputs: ["exact", "f1", "recall"], score: ({ example, rollout }) => grade(example, rollout) }),
      // The control, for `--reward shuffled`: a group's own rewards, handed out in the order of its random seeds.
      shuffled: groupScorer({
        onDemand: true,
        score: ({ example, group }) =>
          group.toSorted((a, b) => a.seed - b.seed).map((rollout) => rewardOf(grade(example, rollout))),
      }),
    },
    metric: "exact",
    reward: REWARD,
    maxTurns: 1,
    sampling: { maxTokens: 64 },
  });
