// Reads an answer off a mail by its look alone: a date for "when", a sum for "how much".

/** Runs of numbers and of capitalised words inside a sentence, such as "March 14" or "$250". */
const FACT = /(?<=[\p{Ll},:] )(?:[$#]?[\p{Lu}\d](?:[\p{L}\d]|[-.,:/]\d)*%?(?: (?=[$#]?[\p{Lu}\d]))?)+/gu;
const DAY = /^(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d|^[A-Z][a-z]+day\b|^\d\d?\/\d/;

/** The first row whose pattern fits the question says what its answer looks like. */
const LOOKS: [question: RegExp, fits: (fact: string) => boolean][] = [
  [/\b(how much|price|amount)\b/i, (fact) => fact.startsWith("$")],
  [/\b(how many|quantity)\b/i, (fact) => /^[\d,]+$/.test(fact)],
  [/\b(time|hour)\b/i, (fact) => /\d:\d\d/.test(fact)],
  [/\b(when|date|deadline|day|weekday)\b/i, (fact) => DAY.test(fact)],
  [/\b(who|where|city)\b/i, (fact) => !/\d/.test(fact) && !DAY.test(fact)],
  [/\b(code|number)\b/i, (fact) => /^#?[A-Z]*-?\d[\d-]{2,}$/.test(fact)],
];

export function likelyAnswers(body: string, question: string): string[] {
  const facts = (body.match(FACT) ?? []).filter((fact) => fact !== "I" && !question.includes(fact));
  const fits = LOOKS.find(([pattern]) => pattern.test(question))?.[1];
  return fits ? facts.filter(fits) : facts;
}
