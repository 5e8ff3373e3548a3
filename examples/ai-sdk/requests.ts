// Made-up customers' messages. The splits share the wordings and have different orders.

const WORDINGS = {
  track: ["Where is order #?", "Has order # shipped yet?", "When will order # arrive?", "Order # is late."],
  refund: [
    "Order # came broken.",
    "I want my money back for order #.",
    "Order # does not work.",
    "Order # was faulty.",
  ],
  cancel: ["Please stop order #.", "I placed order # by mistake.", "Do not send order #.", "I no longer need order #."],
};
const ASIDES = ["I paid $#.", "I live at # Elm Road.", "My desk is in room #.", "I have # points."];
const ASKS = Object.entries(WORDINGS).flatMap(([action, wordings]) => wordings.map((text) => ({ action, text })));

/** Each message names its order and one other number, in either place. */
export function requests(from: number, count: number) {
  return Array.from({ length: count }, (_, offset) => {
    const index = from + offset;
    const { action, text } = ASKS[index % ASKS.length];
    const round = Math.floor(index / ASKS.length);
    const order = String(100 + ((index * 367) % 900));
    const aside = ASIDES[round % ASIDES.length].replace("#", String(100 + ((index * 211 + 451) % 900)));
    const sentences = [text.replace("#", order), aside];
    const asideFirst = (index + Math.floor(round / ASIDES.length)) % 2 === 1;
    return { id: `request-${index}`, message: (asideFirst ? sentences.reverse() : sentences).join(" "), action, order };
  });
}
