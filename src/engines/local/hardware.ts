import { Worker } from "./worker.js";

export interface Hardware {
  torch: string;
  device: string;
  precision: string;
}

/** What the worker would run on. This starts it, so it also shows that its packages load. */
export async function localHardware(): Promise<Hardware> {
  const worker = new Worker({ model: "PyTorch" });
  try {
    return await worker.call<Hardware>("hardware", {});
  } finally {
    await worker.close();
  }
}
