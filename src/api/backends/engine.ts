// The back ends that only do tensors: the local worker, and a SkyRL server.
import { UsageError } from "../../core/errors.js";
import { hashOf } from "../../core/values.js";
import type { LocalEngine } from "../../engines/local/engine.js";
import type { ChatFormat } from "../../models/policy/format.js";
import { type ModelFiles, readModelFiles } from "../../models/policy/model-files.js";
import { type Checkpoint, checkpointName, findCheckpoint, listCheckpoints } from "../../runs/checkpoints.js";
import { note, warn } from "../../system/progress.js";
import type { Reference } from "../../train/advantages.js";
import { engineTrainer } from "../../train/engine-trainer.js";
import { resolveSettings } from "../../train/settings.js";
import { referenceOn } from "../../train/update.js";
import { usesVllm } from "../engines.js";
import { baseModelOf, priceOf } from "../models.js";
import type { Session } from "../session.js";
import type { Backend } from "./backend.js";

/** How many of a teacher's likeliest tokens are taught at each position. */
const TEACHER_TOKENS = 8;

export const engineBackend: Backend = async (session, { baseModel, from, seed, chosen }) => {
  const { models, resumed } = session;
  const { backend = "local", maxContext } = session.settings;
  // A resumed run goes on in the format that its checkpoints speak.
  const format = await models.format(
    baseModel,
    (resumed && listCheckpoints(resumed)[0]) ?? inFormatAsked(from, session),
  );
  const files = await readModelFiles(baseModel);

  const reference = chosen.teacher ? await teacherReference(session, chosen.teacher, { files, format }) : undefined;
  const teacher = chosen.teacher ? { model: models.named(chosen.teacher), onPolicy: Boolean(reference) } : undefined;
  if (chosen.teacherWeight !== undefined && !reference) {
    throw new UsageError("teacher_weight needs a --teacher that is an open model with the student's vocabulary.");
  }
  // A teacher that can only be imitated is the warm start. Steps of RL follow where they are asked for.
  const steps = chosen.steps ?? (teacher && !reference && chosen.epochs === undefined ? 0 : undefined);
  const settings = resolveSettings({ ...chosen, steps }, files.hiddenSize, usesVllm(session.settings));

  const engine = await models.engine(baseModel);
  const trainer = engineTrainer({
    backend,
    baseModel,
    engine,
    format,
    settings,
    seed,
    maxContext,
    teacher: reference,
    price: priceOf(baseModel, session.settings),
    peakMemoryBytes: async () => (await (engine as Partial<LocalEngine>).info?.())?.peakMemoryBytes,
  });
  return { trainer, settings, teacher };
};

/** A checkpoint goes on in its own tool format, unless another is asked for than was when it was trained. */
function inFormatAsked(from: Checkpoint | undefined, { settings }: Session): Checkpoint | undefined {
  const { toolFormat = "auto", teacher, warmStart } = settings;
  if (!from || ["auto", from.toolFormat, from.settings.toolFormat].includes(toolFormat)) return from;
  const name = checkpointName(from);
  if (!teacher && !warmStart) {
    warn(
      `${name} has not learned the ${toolFormat} tool format. \`--teacher ${name}\` teaches it from its own rollouts.`,
    );
  }
  return { ...from, toolFormat };
}

/** Undefined where the teacher can't score the student's own tokens: it is hosted, or writes other tokens. */
async function teacherReference(
  { models }: Session,
  name: string,
  student: { files: ModelFiles; format: ChatFormat },
): Promise<Reference | undefined> {
  const checkpoint = name.startsWith("run/") ? findCheckpoint(name) : undefined;
  if (!models.isOpen(name) || checkpoint?.hostedModel) return undefined;
  const baseModel = baseModelOf(models.named(name).id);
  if (vocabularyOf(await readModelFiles(baseModel)) !== vocabularyOf(student.files)) {
    note(`${name} has another vocabulary than the student, so it teaches by its passing rollouts.`);
    return undefined;
  }
  if (checkpoint?.toolFormat && checkpoint.toolFormat !== student.format.toolFormat) {
    note(
      `${name} was trained on the ${checkpoint.toolFormat} tool format, and the student uses ${student.format.toolFormat}, so it teaches by its passing rollouts.`,
    );
    return undefined;
  }
  const engine = await models.engine(baseModel);
  let weights: Promise<string> | undefined;
  return async (turns) => {
    weights ??= checkpoint ? engine.load(checkpoint.folder) : Promise.resolve("base");
    return referenceOn(engine, await weights, TEACHER_TOKENS)(turns);
  };
}

function vocabularyOf({ tokenizer }: ModelFiles): string {
  const { vocab } = (tokenizer as { model?: { vocab?: unknown } }).model ?? {};
  return hashOf([vocab, tokenizer.added_tokens?.map(({ id, content }) => [id, content])]);
}
