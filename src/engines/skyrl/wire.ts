import { PbfReader, PbfWriter } from "pbf";

// Tinker publishes no .proto file. The field numbers are those of the descriptor in its SDK, 0.25.0.

const FLOAT32 = 1;
const INT64 = 2;
const STOPPED_BY_LENGTH = 1;

/** One sequence. The inputs have an entry for each token but the first. */
export interface Row {
  tokens: number[];
  inputs: Record<string, number[]>;
}

export interface Pass {
  rows: Row[];
  loss: string;
  config?: Record<string, number>;
  forwardOnly?: boolean;
}

export interface SampleReply {
  sequences: { tokens: number[]; logprobs: number[]; finish: "stop" | "length" }[];
  promptLogprobs: number[];
}

export function encodePass(modelId: string, seqId: number, { rows, loss, config = {}, forwardOnly }: Pass): Uint8Array {
  const out = new PbfWriter();
  const message = (field: number, write: () => void): void => out.writeMessage(field, write, undefined);
  const tensor = (name: string, type: number, values: Float32Array | BigInt64Array): void =>
    message(2, () => {
      out.writeStringField(1, name);
      message(2, () => {
        out.writeBytesField(1, new Uint8Array(values.buffer));
        out.writeVarintField(3, type);
        out.writePackedVarint(4, [values.length]);
      });
    });

  out.writeStringField(1, modelId);
  out.writeVarintField(2, seqId);
  for (const { tokens, inputs } of rows) {
    message(3, () => {
      const context = new Uint8Array(Int32Array.from(tokens.slice(0, -1)).buffer);
      message(1, () => message(1, () => out.writeBytesField(1, context)));
      tensor("target_tokens", INT64, BigInt64Array.from(tokens.slice(1), BigInt));
      for (const [name, values] of Object.entries(inputs)) tensor(name, FLOAT32, Float32Array.from(values));
    });
  }
  out.writeStringField(4, loss);
  for (const [name, value] of Object.entries(config)) {
    message(5, () => {
      out.writeStringField(1, name);
      out.writeDoubleField(2, value);
    });
  }
  if (forwardOnly) out.writeBooleanField(6, true);
  return out.finish();
}

/** Each output by name, with a row for each sequence. */
export function decodePass(bytes: Uint8Array): Map<string, number[][]> {
  const outputs = new Map<string, number[][]>();
  for (const record of fieldsOf(bytes).all(2)) {
    for (const entry of fieldsOf(record).all(2).map(fieldsOf)) {
      const name = Buffer.from(entry.bytes(1)).toString();
      const tensor = fieldsOf(entry.bytes(2));
      if (tensor.number(3) !== FLOAT32) throw new Error(`its ${name} are not float32`);
      const ends = Array.from(new BigInt64Array(aligned(tensor.bytes(2))), Number);
      const rows = ends.slice(1).map((end, row) => floats(tensor.bytes(1).subarray(ends[row], end)));
      outputs.set(name, [...(outputs.get(name) ?? []), ...rows]);
    }
  }
  return outputs;
}

export function decodeSample(bytes: Uint8Array): SampleReply {
  const reply = fieldsOf(bytes);
  return {
    sequences: reply
      .all(1)
      .map(fieldsOf)
      .map((sequence) => ({
        finish: sequence.number(1) === STOPPED_BY_LENGTH ? "length" : "stop",
        tokens: Array.from(new Int32Array(aligned(sequence.bytes(2)))),
        logprobs: floats(sequence.bytes(3)),
      })),
    promptLogprobs: floats(reply.bytes(2)),
  };
}

/** A message's fields by number. One that is absent has protobuf's default. */
function fieldsOf(bytes: Uint8Array) {
  const blobs: { field: number; value: Uint8Array }[] = [];
  const numbers = new Map<number, number>();
  const reader = new PbfReader(bytes);
  reader.readFields((field) => {
    if (reader.type === 0) numbers.set(field, reader.readVarint());
    else if (reader.type === 2) blobs.push({ field, value: reader.readBytes() });
  }, undefined);
  if (reader.pos > bytes.length) throw new Error("it is cut off");
  const all = (wanted: number): Uint8Array[] => blobs.filter(({ field }) => field === wanted).map(({ value }) => value);
  return {
    all,
    bytes: (field: number): Uint8Array => all(field)[0] ?? new Uint8Array(),
    number: (field: number): number => numbers.get(field) ?? 0,
  };
}

/** A copy, since a typed array must begin at a multiple of its width. */
const aligned = (bytes: Uint8Array): ArrayBuffer => new Uint8Array(bytes).buffer;
const floats = (bytes: Uint8Array): number[] => Array.from(new Float32Array(aligned(bytes)));
