// Porter's algorithm (1980), with the departures that NLTK makes by default, since METEOR is checked against NLTK.

const pairs = (text: string): [string, string][] =>
  text.split(/\s+/).map((pair) => [pair.split(">")[0] ?? "", pair.split(">")[1] ?? ""]);

const IRREGULAR = new Map(
  pairs(`sky>sky skies>sky dying>die lying>lie tying>tie news>news inning>inning innings>inning outing>outing
    outings>outing canning>canning cannings>canning howe>howe proceed>proceed exceed>exceed succeed>succeed`),
);
const DOUBLE_SUFFIXES = pairs(`ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous
  ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive biliti>ble fulli>ful`);
const DERIVED_SUFFIXES = pairs("icate>ic ative alize>al iciti>ic ical>ic ful ness");
const LAST_SUFFIXES = pairs("al ance ence er ic able ible ant ement ment ent sion>s tion>t ou ism ate iti ous ive ize");

/** `c` for each consonant and `v` for each vowel. A `y` is a vowel after a consonant. */
function shape(word: string): string {
  let last = "v";
  return Array.from(word, (letter) => {
    last = "aeiou".includes(letter) || (letter === "y" && last === "c") ? "v" : "c";
    return last;
  }).join("");
}

const measure = (word: string): number => shape(word).split("vc").length - 1;
const endsShort = (word: string): boolean =>
  shape(word) === "vc" || (shape(word).endsWith("cvc") && !/[wxy]$/.test(word));

/** Only the first suffix that fits is tried. */
function replaceSuffix(
  word: string,
  rules: [string, string][],
  allowed: (base: string, to: string) => boolean,
): string {
  const [suffix, to] = rules.find(([ending]) => word.endsWith(ending)) ?? [];
  if (suffix === undefined || to === undefined) return word;
  const base = word.slice(0, -suffix.length);
  return allowed(base, to) ? base + to : word;
}

function withoutPlural(word: string): string {
  if (/^.ies$/u.test(word)) return word.slice(0, -1);
  if (/(sses|ies)$/.test(word)) return word.slice(0, -2);
  return word.replace(/(?<!s)s$/, "");
}

function withoutTense(word: string): string {
  if (word.endsWith("ied")) return word.slice(0, /^.ied$/u.test(word) ? -1 : -2);
  if (word.endsWith("eed")) return measure(word.slice(0, -3)) > 0 ? word.slice(0, -1) : word;
  const base = word.replace(/(ed|ing)$/, "");
  if (base === word || !shape(base).includes("v")) return word;
  if (/(at|bl|iz)$/.test(base)) return `${base}e`;
  if (/(.)\1$/u.test(base) && shape(base).endsWith("c")) return /[lsz]$/.test(base) ? base : base.replace(/.$/u, "");
  return measure(base) === 1 && endsShort(base) ? `${base}e` : base;
}

const withFinalI = (word: string): string =>
  word.endsWith("y") && /.c.$/.test(shape(word)) ? `${word.slice(0, -1)}i` : word;

function withoutDerivation(word: string): string {
  const hasSyllable = (base: string): boolean => measure(base) > 0;
  const plain = replaceSuffix(word, [["alli", "al"]], hasSyllable);
  const single =
    plain.endsWith("logi") && hasSyllable(plain.slice(0, -3))
      ? plain.slice(0, -1)
      : replaceSuffix(plain, DOUBLE_SUFFIXES, hasSyllable);
  const derived = replaceSuffix(single, DERIVED_SUFFIXES, hasSyllable);
  return replaceSuffix(derived, LAST_SUFFIXES, (base, to) => measure(base + to) > 1);
}

function tidied(word: string): string {
  const short = replaceSuffix(word, [["e", ""]], (base) => measure(base) > (endsShort(base) ? 1 : 0));
  return replaceSuffix(short, [["ll", "l"]], (base, to) => measure(base + to) > 1);
}

/** The stem of a lower-case English word. */
export function stem(word: string): string {
  if ([...word].length <= 2) return word;
  return IRREGULAR.get(word) ?? tidied(withoutDerivation(withFinalI(withoutTense(withoutPlural(word)))));
}
