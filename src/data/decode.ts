import { isUtf8 } from "node:buffer";
import { UsageError } from "../core/errors.js";
import { warn } from "../system/progress.js";

/** Turns a file's bytes into text with `\n` line ends, a piece at a time. */
export type Decode = (bytes: Buffer, last: boolean) => string;

// Bytes 0x80 to 0x9F. Several Node releases decode "windows-1252" as Latin-1, which loses the euro sign and quotes.
const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
const NOT_TEXT: [signature: string, advice: string][] = [
  ["504b0304", "a zip archive or an Excel workbook. Unpack it, or save it as CSV UTF-8"],
  ["d0cf11e0", "an old Excel or Word file. Save it as CSV UTF-8 or as text"],
  ["255044462d", "a PDF. Save it as text"],
  ["7b5c727466", "rich text (RTF). Save it as plain text"],
  ["fffe0000", "UTF-32. Save it as UTF-8"],
  ["0000feff", "UTF-32. Save it as UTF-8"],
];
const warned = new Set<string>();

/** Chooses a decoder from a file's first bytes. */
export function decoderFor(start: Buffer, path: string): Decode {
  const hex = start.toString("hex", 0, 8);
  const foreign = NOT_TEXT.find(([signature]) => hex.startsWith(signature));
  if (foreign) throw new UsageError(`${path} is ${foreign[1]}.`);
  const wide = utf16Order(start);
  const decode = wide ? utf16(wide) : narrow(path);
  let atStart = true;
  let afterReturn = false;
  return (bytes, last) => {
    let text = decode(bytes, last);
    if (text === "") return text;
    if (text.includes("\0")) throw new UsageError(`${path} is not a text file: it holds zero bytes. Save it as UTF-8.`);
    if (atStart) text = text.replace(/^\uFEFF+/, "");
    if (afterReturn && text.startsWith("\n")) text = text.slice(1);
    atStart = false;
    afterReturn = text.endsWith("\r");
    // Files joined with `cat` keep their marks, and DOS tools end a file with Ctrl-Z.
    return text.replace(/\r\n?/g, "\n").replaceAll("\n\uFEFF", "\n").replace(/\cZ$/, "");
  };
}

function utf16Order(start: Buffer): "utf-16le" | "utf-16be" | undefined {
  if (start[0] === 0xff && start[1] === 0xfe) return "utf-16le";
  if (start[0] === 0xfe && start[1] === 0xff) return "utf-16be";
  if (start.length < 4) return undefined;
  if (start[0] && !start[1] && start[2] && !start[3]) return "utf-16le";
  if (!start[0] && start[1] && !start[2] && start[3]) return "utf-16be";
  return undefined;
}

function utf16(order: string): Decode {
  const decoder = new TextDecoder(order);
  return (bytes, last) => decoder.decode(bytes, { stream: !last });
}

/** UTF-8, with Windows-1252 for each line that is not, since rows get appended by different programs. */
function narrow(path: string): Decode {
  let held: Buffer = Buffer.alloc(0);
  return (piece, last) => {
    const all = held.length > 0 ? Buffer.concat([held, piece]) : piece;
    // Cutting after an ASCII byte never splits a character.
    let end = all.length;
    while (!last && end > 0 && (all[end - 1] ?? 0) >= 0x80) end--;
    if (end === 0 && all.length > 4096) end = all.findLastIndex((byte) => byte >= 0xc0 && byte < 0xf8);
    if (end <= 0 && all.length > 4096) end = all.length;
    held = all.subarray(end);
    const bytes = all.subarray(0, end);
    if (isUtf8(bytes)) return bytes.toString("utf8");
    if (!warned.has(path)) warn(`${path} is not UTF-8, so it is read as Windows-1252. Save it as UTF-8 to be sure.`);
    warned.add(path);
    return bytes.toString("latin1").replace(/[^\r\n]+/g, (line) => {
      const own = Buffer.from(line, "latin1");
      if (isUtf8(own)) return own.toString("utf8");
      return line.replace(/[\x80-\x9f]/g, (char) => WINDOWS_1252.charAt(char.charCodeAt(0) - 0x80));
    });
  };
}
