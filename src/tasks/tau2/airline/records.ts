import { z } from "zod";
import { tableOf } from "../domain.js";
import { entry, Table } from "../table.js";

// Fields are listed in the order in which tools show them.

export const cabin = z.enum(["basic_economy", "economy", "business"]);
export const flightType = z.enum(["one_way", "round_trip"]);
export const insurance = z.enum(["yes", "no"]);
const byCabin = z.object({ basic_economy: z.number(), economy: z.number(), business: z.number() });

const openDay = z.object({ status: z.literal("available"), available_seats: byCabin, prices: byCabin });
const closedDay = z.looseObject({ status: z.enum(["on time", "flying", "landed", "delayed", "cancelled"]) });

const flight = z.object({
  flight_number: z.string(),
  origin: z.string(),
  destination: z.string(),
  scheduled_departure_time_est: z.string(),
  scheduled_arrival_time_est: z.string(),
  dates: z.record(z.string(), z.discriminatedUnion("status", [openDay, closedDay])),
});

export const passenger = z.object({
  first_name: z.string(),
  last_name: z.string(),
  dob: z.string().describe("Date of birth, as YYYY-MM-DD."),
});

const paymentMethod = z.discriminatedUnion("source", [
  z.object({ source: z.literal("credit_card"), id: z.string(), brand: z.string(), last_four: z.string() }),
  z.object({ source: z.enum(["gift_card", "certificate"]), id: z.string(), amount: z.number() }),
]);

const user = z.object({
  user_id: z.string(),
  name: z.looseObject({}),
  address: z.looseObject({}),
  email: z.string(),
  dob: z.string(),
  payment_methods: z.record(z.string(), paymentMethod),
  saved_passengers: z.array(passenger),
  membership: z.string(),
  reservations: z.array(z.string()),
});

const leg = z.object({
  flight_number: z.string(),
  origin: z.string(),
  destination: z.string(),
  date: z.string(),
  price: z.number(),
});

const reservation = z.object({
  reservation_id: z.string(),
  user_id: z.string(),
  origin: z.string(),
  destination: z.string(),
  flight_type: flightType,
  cabin,
  flights: z.array(leg),
  passengers: z.array(passenger),
  payment_history: z.array(z.object({ payment_id: z.string(), amount: z.number() })),
  created_at: z.string(),
  total_baggages: z.number(),
  nonfree_baggages: z.number(),
  insurance,
  status: z.literal("cancelled").nullable().default(null),
});

export const airlineDatabase = z
  .object({ flights: tableOf(flight), users: tableOf(user), reservations: tableOf(reservation) })
  .transform(({ flights, users, reservations }) => () => ({
    flights: new Table(flights, (id) => `Flight ${id} not found`),
    users: new Table(users, (id) => `User ${id} not found`),
    reservations: new Table(reservations, (id) => `Reservation ${id} not found`),
  }));

export type Airline = ReturnType<z.output<typeof airlineDatabase>>;
export type Cabin = z.output<typeof cabin>;
export type Flight = z.output<typeof flight>;
export type Leg = z.output<typeof leg>;
export type Reservation = z.output<typeof reservation>;
export type User = z.output<typeof user>;

export const dayOf = ({ dates, flight_number }: Flight, date: string): Flight["dates"][string] =>
  entry(dates, date, `Flight ${flight_number} not found on date ${date}`);
