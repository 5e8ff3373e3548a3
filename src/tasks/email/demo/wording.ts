// The built-in mailbox's words. In a template {C} is the company and {1}, {2} and {3} are the kind's three values.
import { pick, type Random } from "../../../core/random.js";

export interface Kind {
  /** The one word that a kind's questions and mail all share. */
  word: string;
  sender: string;
  subjects: string[];
  bodies: string[];
  fields: { value(random: Random): string; questions: string[] }[];
}

const list = (text: string) => text.split(" ");
const between = (random: Random, low: number, high: number) => low + Math.floor(random() * (high - low + 1));

const MONTHS = list("March April May June July August September October November");
const CITIES = list(
  "Denver Boston Lisbon Dublin Oslo Madrid Toronto Seattle Vienna Chicago Berlin Sydney Austin Prague",
);
const day = (random: Random) => `${pick(MONTHS, random)} ${between(random, 1, 28)}`;
const city = (random: Random) => pick(CITIES, random);
const weekday = (random: Random) => pick(list("Monday Tuesday Wednesday Thursday Friday"), random);
const money = (random: Random) => `$${between(random, 100, 999)}`;
const code = (random: Random) => `${pick([..."BKMRTX"], random)}${between(random, 100, 999)}`;
const count = (random: Random) => String(between(random, 11, 98));
const time = (random: Random) => `${between(random, 8, 17)}:${pick(["00", "15", "30", "45"], random)}`;

export const NAME_STARTS = list(
  "North South West East Silver Iron Stone Oak Red Blue Green Bright Clear High Sun Star Fox Pine Maple Gold",
);
export const NAME_ENDS = list("field gate wood bridge point line haven brook view ridge port stream");

export const KINDS: Kind[] = [
  {
    word: "invoice",
    sender: "billing",
    subjects: ["Your {C} invoice", "Invoice from {C}", "{C}: invoice attached"],
    bodies: [
      "The total is {1}, due on {2}. Please quote {3} with your transfer.",
      "Our reference is {3}. Please send {1} by {2}.",
      "By {2} we expect a sum of {1} under reference {3}.",
    ],
    fields: [
      {
        value: money,
        questions: ["How much do we owe on the {C} invoice?", "What amount did {C} charge on its invoice?"],
      },
      {
        value: day,
        questions: ["When must we pay the {C} invoice?", "What is the deadline for the invoice that {C} sent?"],
      },
      {
        value: code,
        questions: ["What is the code of the {C} invoice?", "Which number identifies the invoice from {C}?"],
      },
    ],
  },
  {
    word: "shipment",
    sender: "dispatch",
    subjects: ["{C} shipment on its way", "Your shipment from {C}", "Shipment notice, {C}"],
    bodies: [
      "We have packed {1} boxes. They reach our depot in {2} on {3}.",
      "On {3} a truck brings {1} boxes to {2}.",
      "It is bound for {2} with {1} boxes and should be there on {3}.",
    ],
    fields: [
      {
        value: count,
        questions: ["How many cartons are in the {C} shipment?", "What quantity does the shipment from {C} contain?"],
      },
      { value: city, questions: ["Where is the {C} shipment going?", "Which city gets the shipment that {C} sent?"] },
      { value: day, questions: ["When does the {C} shipment arrive?", "What date is the shipment from {C} expected?"] },
    ],
  },
  {
    word: "meeting",
    sender: "sales",
    subjects: ["Meeting with {C}", "{C} meeting confirmed", "Our next meeting ({C})"],
    bodies: [
      "See you on {1} at {2} in our {3} office.",
      "We have booked a room in {3} for {1}, from {2}.",
      "Come at {2} on {1}, please. This one is in {3}.",
    ],
    fields: [
      { value: weekday, questions: ["Which day is the {C} meeting?", "On what weekday is the meeting with {C} held?"] },
      {
        value: time,
        questions: ["What time does the {C} meeting start?", "At which hour does the meeting with {C} begin?"],
      },
      { value: city, questions: ["Where does the {C} meeting take place?", "Which city hosts the meeting with {C}?"] },
    ],
  },
  {
    word: "contract",
    sender: "legal",
    subjects: ["{C} contract renewal", "Contract terms from {C}", "Signed contract, {C}"],
    bodies: [
      "It covers {1} seats at {2} a month and runs until {3}.",
      "Until {3} the monthly fee is {2} for {1} seats.",
      "You pay {2} a month up to {3}, with {1} seats included.",
    ],
    fields: [
      {
        value: count,
        questions: [
          "How many users does the {C} contract allow?",
          "How many licences come under the contract with {C}?",
        ],
      },
      {
        value: money,
        questions: ["How much does the {C} contract cost?", "What price did we agree in the contract with {C}?"],
      },
      {
        value: day,
        questions: ["When does the {C} contract expire?", "What is the end date of the contract with {C}?"],
      },
    ],
  },
  {
    word: "repair",
    sender: "support",
    subjects: ["Repair booked with {C}", "Your {C} repair", "{C} repair update"],
    bodies: [
      "Your ticket is {1}. An engineer comes on {2}, and we estimate {3}.",
      "We will be with you on {2}. The estimate for ticket {1} is {3}.",
      "Parts and labour come to {3}. Keep ticket {1} at hand on {2}.",
    ],
    fields: [
      { value: code, questions: ["What is the case number of the {C} repair?", "Which code did {C} give the repair?"] },
      {
        value: weekday,
        questions: ["Which day is the {C} repair planned?", "When does the technician visit for the {C} repair?"],
      },
      { value: money, questions: ["How much will the {C} repair cost?", "What price did {C} name for the repair?"] },
    ],
  },
];

/** Advertising that a search for the company and the kind's word, {W}, finds too. */
export const ADVERTS = {
  subjects: ["{C} newsletter", "Special offer from {C}", "Tell {C} what you think"],
  bodies: ["Save {1} on your next {W} if you reply by {2}.", "Rate your last {W} before {2} and win {1} in vouchers."],
  values: [money, day],
};
