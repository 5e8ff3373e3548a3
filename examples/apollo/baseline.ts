// The corpus task with no agent, for comparison: the question itself is the one query, and nothing is answered.
import { type CorpusOptions, corpusTask } from "rollgym/tasks";

export default (options: CorpusOptions): ReturnType<typeof corpusTask> => ({
  ...corpusTask(options),
  metric: "found",
  agent:
    ({ example, tools, signal }) =>
    async () => {
      await tools.search_corpus?.run({ query: example.question }, { signal, callId: "search" });
    },
});
