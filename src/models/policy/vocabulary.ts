import { randomUUID } from "node:crypto";
import { Tokenizer } from "@huggingface/tokenizers";

/**
 * A tokenizer that keeps text and control tokens apart. It reads and writes *markup*: a string in which a control
 * token's spelling is that token, and anyone's text has been through `shield`. Templates and tool-call parsers see
 * only markup, so neither can mistake text for syntax.
 */
export interface Vocabulary {
  /** Hides every character that could start a control token, so that none forms even where two texts meet. */
  shield(text: string): string;
  /** The text that a reader sees. Control tokens stay as they are spelled. */
  reveal(markup: string): string;
  encode(markup: string): number[];
  decode(ids: readonly number[]): string;
  controlId(spelling: string): number | undefined;
  /** The markup of a tag that is a control token in some vocabularies and spelled out in others. */
  tag(spelling: string): string;
  hasControl(markup: string): boolean;
  /** The control token with which the markup begins. */
  leadingControl(markup: string): string | undefined;
}

interface AddedToken {
  id: number;
  content: string;
  special?: boolean;
}

export interface TokenizerFile {
  added_tokens?: AddedToken[];
  pre_tokenizer?: unknown;
}

/** The part of the library that we use. Its own declarations do not resolve under `nodenext`. */
interface Library {
  encode(text: string, options: { add_special_tokens: false }): { ids: number[]; tokens: string[] };
  decode(ids: number[], options: { clean_up_tokenization_spaces: false }): string;
  id_to_token(id: number): string | undefined;
}

/** Tags such as `<tool_call>` are often not marked special. Added words and runs of white space are plain text. */
const isControl = ({ content, special }: AddedToken): boolean =>
  content.trim() !== "" && (special === true || /^[<[].+[>\]]$/s.test(content));

const anyOf = (texts: Iterable<string>): string =>
  [...texts]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
    .join("|") || "(?!)";

export function createVocabulary(file: TokenizerFile): Vocabulary {
  const added = file.added_tokens ?? [];
  const ids = new Map(added.filter(isControl).map(({ content, id }) => [content, id]));
  const spellings = new Map([...ids].map(([content, id]) => [id, content]));
  const controls = new RegExp(anyOf(ids.keys()), "gu");
  const leading = new RegExp(`^(?:${controls.source})`, "u");
  const openers = new RegExp(anyOf(new Set(["%", ...[...ids.keys()].map(([first = ""]) => first)])), "gu");

  // The library knows control tokens only by names that no text can hold, not even after Unicode normalisation.
  const secret = randomUUID();
  const alias = (spelling: string) => `<${secret}:${ids.get(spelling)}>`;
  const library: Library = new Tokenizer(
    {
      ...file,
      added_tokens: added.map((token) => (isControl(token) ? { ...token, content: alias(token.content) } : token)),
      post_processor: null,
    },
    {},
  );
  const tokenize = (text: string) => library.encode(text, { add_special_tokens: false });

  // The escape is ASCII, which passes through a template's filters unchanged.
  const shield = (text: string) => text.replace(openers, (character) => `%~${character.codePointAt(0)};`);
  const reveal = (markup: string) =>
    markup.replace(/%~(\d{1,7});/g, (_match, code: string) => String.fromCodePoint(Number(code)));

  function encode(markup: string): number[] {
    const encoded = tokenize(reveal(markup.replace(controls, alias)));
    // Some vocabularies hold a control token as an ordinary piece too. Text that reaches it is spelled out instead.
    return encoded.ids.flatMap((id, index) => {
      const piece = encoded.tokens[index] ?? "";
      return ids.has(piece) && piece !== "<unk>" ? [...piece].flatMap((character) => tokenize(character).ids) : id;
    });
  }

  const aliases = new RegExp(`<${secret}:(\\d+)>`);
  function decode(tokens: readonly number[]): string {
    // A model's output layer can be wider than its vocabulary.
    const known = tokens.filter((id) => library.id_to_token(id) !== undefined);
    if (known.length === 0) return "";
    return library
      .decode(known, { clean_up_tokenization_spaces: false })
      .split(aliases)
      .map((part, index) => (index % 2 === 1 ? spellings.get(Number(part)) : shield(part)))
      .join("");
  }

  return {
    shield,
    reveal,
    encode,
    decode,
    controlId: (spelling) => ids.get(spelling),
    tag: (spelling) => (ids.has(spelling) ? spelling : shield(spelling)),
    hasControl: (markup) => markup.search(controls) >= 0,
    leadingControl: (markup) => leading.exec(markup)?.[0],
  };
}
