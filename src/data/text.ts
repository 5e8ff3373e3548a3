import { closeSync, createReadStream, openSync, readSync } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { codeOf, isUsageError, messageOf, UsageError } from "../core/errors.js";
import { type Decode, decoderFor } from "./decode.js";
import { parseJson } from "./json.js";

const MAX_MEGABYTES = 64;

/** A user's text file, whatever its encoding, with `\n` line ends and no byte-order mark. */
export function readText(path: string, options: { maxMegabytes?: number } = {}): string {
  try {
    const bytes = readBytes(path, options.maxMegabytes ?? MAX_MEGABYTES);
    return decoderFor(bytes, path)(bytes, true);
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** A user's JSON file. Comments, trailing commas and Python's `NaN` are accepted. */
export function readJson(path: string, options: { maxMegabytes?: number } = {}): unknown {
  const text = readText(path, options);
  if (!text.trim()) throw new UsageError(`${path} is empty. It should hold JSON.`);
  return parseJson(text, path);
}

/** As `readText`, in pieces and with no limit on size. A file ending in `.gz` is unpacked. */
export async function* streamText(path: string): AsyncGenerator<string> {
  try {
    const file = createReadStream(path);
    const source: Readable = /\.gz$/i.test(path) ? pipeline(file, createGunzip(), () => {}) : file;
    let decode: Decode | undefined;
    for await (const bytes of source) {
      decode ??= decoderFor(bytes, path);
      yield decode(bytes, false);
    }
    if (decode) yield decode(Buffer.alloc(0), true);
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Turns a failure to read a user's file into a message that says what to do. */
export function unreadable(path: string, error: unknown): UsageError {
  if (isUsageError(error)) return error;
  const code = codeOf(error);
  if (code === "ENOENT" || code === "ENOTDIR") return new UsageError(`There is no file ${path}. Check the path.`);
  if (code === "EISDIR") return new UsageError(`${path} is a folder. Name a file in it.`);
  if (code === "EACCES") return new UsageError(`You have no permission to read ${path}.`);
  return new UsageError(`${path} could not be read: ${messageOf(error)}.`);
}

/** Counts as it reads, because a pipe has no size to ask for. */
function readBytes(path: string, maxMegabytes: number): Buffer {
  const file = openSync(path, "r");
  try {
    const pieces: Buffer[] = [];
    for (let size = 0; size <= maxMegabytes * 2 ** 20; ) {
      const piece = Buffer.allocUnsafe(2 ** 16);
      const count = readSync(file, piece);
      if (count === 0) return Buffer.concat(pieces);
      pieces.push(piece.subarray(0, count));
      size += count;
    }
    throw new UsageError(`${path} is over the limit of ${maxMegabytes} MB for a file of its kind.`);
  } finally {
    closeSync(file);
  }
}
