// An engine in two halves: one learns, another samples, and each set of weights passes between them as a saved adapter.
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { untilAborted } from "../core/abort.js";
import type { Adapters, Engine, Learner, Sampler } from "../core/engine.js";
import { UsageError } from "../core/errors.js";
import { isLocked, tryLock } from "../system/lock.js";
import { homeFolder } from "../system/paths.js";

/** The one that is being validated, and the one before it, which overlap samples from. */
const SNAPSHOTS_KEPT = 2;

interface Weights {
  folder: string;
  /** What each half calls them. A half loads them when it first needs them. */
  names: Map<Adapters, Promise<string>>;
}

export function splitEngine(trainer: Engine & Adapters, sampler: Sampler): Engine {
  const known = new Map<string, Weights>();
  const snapshots: string[] = [];
  let scratch: ReturnType<typeof scratchFolder> | undefined;
  let count = 0;

  function weightsOf(name: string): Weights {
    const weights = known.get(name);
    if (weights) return weights;
    throw new UsageError(`There are no weights named "${name}". A snapshot lasts until two later ones are made.`);
  }

  async function nameIn(half: Adapters, name: string): Promise<string> {
    if (name === "base") return name;
    const { folder, names } = weightsOf(name);
    if (!names.has(half)) names.set(half, half.load(folder));
    return names.get(half) as Promise<string>;
  }

  /** Each has a new name and a new folder, since a server's cache knows an adapter by those and not by its content. */
  async function publish(learner: Learner): Promise<string> {
    scratch ??= scratchFolder();
    const name = `snapshot-${++count}`;
    const folder = join(scratch.path, name);
    mkdirSync(folder);
    await learner.save(folder, { optimizer: false });
    known.set(name, { folder, names: new Map() });
    snapshots.push(name);
    if (snapshots.length > SNAPSHOTS_KEPT) await retire(snapshots.shift() as string);
    return name;
  }

  async function retire(name: string): Promise<void> {
    const { folder, names } = weightsOf(name);
    known.delete(name);
    for (const [half, loaded] of names) await half.unload(await loaded);
    rmSync(folder, { recursive: true });
  }

  const distributions = trainer.distributions?.bind(trainer);
  return {
    async sample(request) {
      const loading = nameIn(sampler, request.weights);
      const weights = await (request.signal ? untilAborted(loading, request.signal) : loading);
      return sampler.sample({ ...request, weights });
    },
    // A reference is scored where the policy is, so that the two halves' rounding does not count as KL.
    logprobs: async (weights, data) => trainer.logprobs(await nameIn(trainer, weights), data),
    distributions:
      distributions && (async (weights, data, top) => distributions(await nameIn(trainer, weights), data, top)),
    async load(folder) {
      const name = `adapter-${++count}`;
      known.set(name, { folder: resolve(folder), names: new Map() });
      return name;
    },
    async open(options) {
      // The sampler takes its memory first, and the trainer plans with what is left.
      await sampler.start?.();
      const learner = await trainer.open(options);
      let current: Promise<string> | undefined;
      return {
        ...learner,
        optimStep(step) {
          current = undefined;
          return learner.optimStep(step);
        },
        snapshot: () => (current ??= publish(learner)),
      };
    },
    folderOf: (name) => weightsOf(name).folder,
    async close() {
      await Promise.all([sampler.close(), trainer.close()]);
      scratch?.remove();
    },
  };
}

/** Beside the runs, where a server that can read checkpoints can read it too. What killed runs left there is cleared. */
function scratchFolder(): { path: string; remove(): void } {
  const parent = join(homeFolder(), "snapshots");
  const path = join(parent, randomUUID());
  const release = tryLock(`${path}.lock`);
  const remove = (folder: string): void => {
    for (const each of [folder, `${folder}.lock`]) rmSync(each, { recursive: true, force: true });
  };
  for (const entry of readdirSync(parent, { withFileTypes: true })) {
    const other = join(parent, entry.name);
    if (entry.isDirectory() && !isLocked(`${other}.lock`)) remove(other);
  }
  mkdirSync(path);
  return {
    path,
    remove() {
      release?.();
      remove(path);
    },
  };
}
