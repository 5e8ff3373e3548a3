import { FatalError, UsageError } from "../../core/errors.js";
import { warn } from "../../system/progress.js";
import { type Connection, Refusal } from "./connection.js";
import { isLost, RemoteModel, routeOf } from "./model.js";
import { createTurns } from "./turns.js";

const MOST_LOSSES = 3;
/** The server unloads a dead client's model within six minutes. */
const FULL_SECONDS = 420;
const FULL = /Maximum number of LoRA adapters|register_adapter/;

/** An adapter, whether or not the server has it in memory. */
export interface Adapter {
  rank: number;
  seed: number;
  trains: boolean;
  /** Where the server keeps it on disk. A new adapter has none. A temporary one is deleted once it is out of date. */
  state?: { path: string; optimizer: boolean; temporary?: boolean };
  /** Whether it has changed since. */
  unsaved?: boolean;
}

export interface Mounted {
  adapter: Adapter;
  model: RemoteModel;
  /** Whether the server's back end is JAX, and not FSDP or Megatron. */
  isJax: boolean;
  /** The path under which the sampler has the present weights. */
  published?: Promise<string>;
}

type Work<T> = (mounted: Mounted) => Promise<T>;

/**
 * Keeps one adapter at a time in the server's memory, which is all that FSDP can hold. Any other is built again from its
 * saved state when its turn comes, and so is one that the server has lost.
 */
export class Slot {
  readonly #inTurn = createTurns();
  /** Stands in where any adapter will do: vLLM serves the base model only while there is one. */
  readonly #blank: Adapter = { rank: 1, seed: 0, trains: false };
  #mounted?: Mounted;
  #mounting?: Promise<Mounted>;
  #model?: RemoteModel;
  #isJax?: boolean;
  #checked = false;

  constructor(
    readonly connection: Connection,
    readonly baseModel: string,
  ) {}

  /** Runs beside other work on that adapter, or with none named, on whichever is there. */
  share<T>(adapter: Adapter | undefined, work: Work<T>): Promise<T> {
    const group = adapter ?? this.#mounted?.adapter ?? this.#blank;
    return this.#inTurn(group, () => this.#attempt(adapter, work));
  }

  /** Runs alone. Where the server loses the model, the work starts over from the adapter's saved state. */
  own<T>(adapter: Adapter, work: Work<T>): Promise<T> {
    return this.#inTurn(undefined, () =>
      this.#attempt(adapter, (mounted) =>
        work(mounted).catch((error: unknown) => {
          // Part of a gradient may be there.
          this.#forget(mounted);
          throw error;
        }),
      ),
    );
  }

  /** Ends an adapter's training, after the work that is queued. */
  retire(adapter: Adapter): Promise<void> {
    return this.#inTurn(undefined, async () => {
      if (this.#mounted?.adapter === adapter) this.#forget(this.#mounted);
      await this.setState(adapter, undefined);
    });
  }

  async setState(adapter: Adapter, state: Adapter["state"]): Promise<void> {
    const old = adapter.state;
    Object.assign(adapter, { state, unsaved: false });
    if (old?.temporary) await this.discard(old.path);
  }

  /** Saves the adapter as it is now, until it changes. */
  async keep({ adapter, model }: Mounted): Promise<void> {
    await this.setState(adapter, { path: await model.saveState(), optimizer: true, temporary: true });
  }

  /** On JAX, a request for out-of-date weights would load them over the trainer's. With no file, it is refused. */
  async unpublish(mounted: Mounted): Promise<void> {
    const path = await mounted.published?.catch(() => undefined);
    mounted.published = undefined;
    if (path) await this.discard(path);
  }

  /** Throws the model in memory away. The next work gets one from the saved state. */
  async reset(): Promise<void> {
    if (this.#mounted) await this.unpublish(this.#mounted);
    this.#mounted = undefined;
    await this.#model?.unload();
    this.#model = undefined;
  }

  discard = (path: string): Promise<void> => this.connection.tell("DELETE", routeOf(path));

  async close(): Promise<void> {
    this.connection.close(new FatalError("The SkyRL engine was closed."));
    await Promise.all([this.#model?.abandon(), this.#mounted && this.unpublish(this.#mounted)]);
  }

  #forget(mounted: Mounted): void {
    if (this.#mounted !== mounted) return;
    this.#mounted = undefined;
    void this.unpublish(mounted);
  }

  async #attempt<T>(adapter: Adapter | undefined, work: Work<T>): Promise<T> {
    for (let losses = 1; ; losses++) {
      let mounted: Mounted | undefined;
      try {
        this.connection.signal.throwIfAborted();
        mounted = await this.#mount(adapter);
        return await work(mounted);
      } catch (error) {
        if (!isLost(error) || losses > MOST_LOSSES) throw error;
        if (mounted) this.#forget(mounted);
      }
    }
  }

  async #mount(adapter: Adapter | undefined): Promise<Mounted> {
    for (;;) {
      if (this.#mounting) await this.#mounting;
      else if (this.#mounted && (!adapter || this.#mounted.adapter === adapter)) return this.#mounted;
      else {
        this.#mounting = this.#replace(adapter ?? this.#blank).finally(() => {
          this.#mounting = undefined;
        });
      }
    }
  }

  async #replace(adapter: Adapter): Promise<Mounted> {
    if (adapter.unsaved) {
      throw new FatalError(
        "SkyRL has lost the model in training, probably in a restart. Go on from the last checkpoint with `rollgym train --resume latest`.",
      );
    }
    await this.#checkBaseModel();
    if (this.#mounted?.adapter.unsaved) await this.keep(this.#mounted);
    const cleansFirst = (): boolean => adapter.trains && this.#isJax === true;
    let model = await this.#create(cleansFirst() ? { ...adapter, state: undefined } : adapter);
    this.#isJax ??= await runsOnJax(model);
    if (cleansFirst()) {
      // JAX hands a new model the gradient that an unloaded one left behind. Only a step clears it, and that spoils Adam.
      await model.step({ learning_rate: 0, beta1: 0, beta2: 0 });
      model = await this.#create(adapter);
    }
    this.#mounted = { adapter, model, isJax: this.#isJax };
    return this.#mounted;
  }

  async #create(adapter: Adapter, attempt = 1): Promise<RemoteModel> {
    const model = await this.#createBlank(adapter);
    const { state } = adapter;
    try {
      if (state) await model.load(state.path, state.optimizer);
      return model;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // A model loads once, so this is the answer to a retry. Whether the first attempt worked can't be asked.
      if (/LoadWeights is not permitted/.test(error.detail) && attempt < 3) return this.#create(adapter, attempt + 1);
      if (!/checkpoint not found|No such file/i.test(error.detail)) throw error;
      throw new FatalError(
        `SkyRL at ${this.connection.origin} does not have the checkpoint ${state?.path}, and it takes no uploads. Start it with the --database-url and --checkpoints-base that it had then. The checkpoint's adapter still runs with --backend local.`,
      );
    }
  }

  async #createBlank({ rank, seed }: Adapter): Promise<RemoteModel> {
    const { connection, baseModel } = this;
    const deadline = Date.now() + Math.min(FULL_SECONDS, connection.timeoutSeconds) * 1000;
    for (let attempt = 1; ; attempt++) {
      await this.reset();
      try {
        return await RemoteModel.create(connection, { baseModel, rank, seed }, (model) => {
          this.#model = model;
        });
      } catch (error) {
        if (!(error instanceof Refusal && FULL.test(error.detail))) throw error;
        if (Date.now() > deadline) throw new FatalError(`Other clients hold all of SkyRL's adapters. ${error.message}`);
        if (attempt === 1) warn("SkyRL has no room for an adapter. Waiting for it to drop those of dead clients.");
        await connection.pause(40 * connection.pauseMs);
      }
    }
  }

  /** The server takes any name for a new adapter's base model, and trains its own. */
  async #checkBaseModel(): Promise<void> {
    if (this.#checked) return;
    const { connection, baseModel } = this;
    const reply = await connection.ask<{ supported_models?: { model_name: string }[] }>("get_server_capabilities");
    const served = (reply?.supported_models ?? []).map(({ model_name }) => model_name);
    this.#checked = served.includes(baseModel);
    if (this.#checked) return;
    throw new UsageError(
      `SkyRL at ${connection.origin} serves ${served.join(", ") || "no model"}, not ${baseModel}. Start it with --base-model ${baseModel}, or name its model. Another open model, such as a judge, needs a server of its own under \`models\` in config.yaml.`,
    );
  }
}

/** The server does not name its back end, but only JAX gives losses for a pass with no gradient. */
async function runsOnJax(model: RemoteModel): Promise<boolean> {
  const rows = [{ tokens: [0, 0, 0], inputs: {} }];
  const { outputs } = await model.pass({ rows, loss: "cross_entropy", forwardOnly: true });
  return outputs.includes("elementwise_loss");
}
