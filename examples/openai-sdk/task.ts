import OpenAI from "openai";
import { defineTask, ownAgent, z } from "rollgym";
import { stockAgent } from "./agent.js";

export default defineTask({
  name: "openai-sdk-stock",
  data: {
    test: [
      { question: "How many bolts do we have?", answer: "120" },
      { question: "How many hinges are left?", answer: "0" },
      { question: "Count the washers.", answer: "37" },
    ],
  },
  example: z.object({ question: z.string(), answer: z.string() }),
  prompt: (example) => example.question,
  agent: ownAgent(({ baseURL, apiKey, history }) => stockAgent(new OpenAI({ baseURL, apiKey }), history("openai"))),
  scorers: { correct: ({ example, rollout }) => rollout.answer === example.answer },
});
