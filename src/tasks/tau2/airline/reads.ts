import { text, toolsOver } from "../domain.js";
import { type Airline, dayOf } from "./records.js";

const tool = toolsOver<Airline>();

const AIRPORTS = {
  SFO: "San Francisco",
  JFK: "New York",
  LAX: "Los Angeles",
  ORD: "Chicago",
  DFW: "Dallas",
  DEN: "Denver",
  SEA: "Seattle",
  ATL: "Atlanta",
  MIA: "Miami",
  BOS: "Boston",
  PHX: "Phoenix",
  IAH: "Houston",
  LAS: "Las Vegas",
  MCO: "Orlando",
  EWR: "Newark",
  CLT: "Charlotte",
  MSP: "Minneapolis",
  DTW: "Detroit",
  PHL: "Philadelphia",
  LGA: "LaGuardia",
};

export const userId = text("The customer's user id, in the form first_last_1234.");
export const reservationId = text("The reservation's code of six characters.");
export const route = {
  origin: text("The three-letter code of the airport where the trip starts."),
  destination: text("The three-letter code of the airport that the trip goes to."),
};
export const datedFlight = {
  flight_number: text("In the form HAT123."),
  date: text("The day of departure, as YYYY-MM-DD."),
};
const search = { ...route, date: datedFlight.date };

export const reads = {
  get_user_details: tool(
    "Show a customer's profile: membership, payment methods, saved passengers and reservation codes.",
    { user_id: userId },
    ({ user_id }, { users }) => users.get(user_id),
  ),
  get_reservation_details: tool(
    "Show a reservation: flights, cabin, passengers, bags, insurance and payments.",
    { reservation_id: reservationId },
    ({ reservation_id }, { reservations }) => reservations.get(reservation_id),
  ),
  get_flight_status: tool(
    "Say whether a flight on a given day is available, on time, delayed, flying, landed or cancelled.",
    datedFlight,
    ({ flight_number, date }, { flights }) => dayOf(flights.get(flight_number), date).status,
  ),
  list_all_airports: tool("List the airports served, with their codes and cities.", {}, () =>
    Object.entries(AIRPORTS).map(([iata, city]) => ({ iata, city })),
  ),
  search_direct_flight: tool(
    "Find nonstop flights that can be booked on a given day, with seats and prices by cabin.",
    search,
    ({ origin, destination, date }, airline) =>
      departures(airline, origin, date)
        .filter((flight) => flight.destination === destination)
        .map((flight) => ({ ...flight, date: null })),
  ),
  search_onestop_flight: tool(
    "Find pairs of connecting flights that can be booked from a given day, with seats and prices by cabin.",
    search,
    ({ origin, destination, date }, airline) =>
      departures(airline, origin, date).flatMap((first) => {
        // tau2 compares times as text, and every bookable day lies in the second half of May 2024.
        const landing = first.scheduled_arrival_time_est;
        const day = landing.includes("+1") ? `2024-05-${Number(date.slice(-2)) + 1}` : date;
        return departures(airline, first.destination, day)
          .filter((second) => second.destination === destination && second.scheduled_departure_time_est >= landing)
          .map((second) => [first, second]);
      }),
  ),
};

function departures({ flights }: Airline, origin: string, date: string) {
  return flights.all().flatMap((flight) => {
    const day = flight.dates[date];
    if (flight.origin !== origin || day?.status !== "available") return [];
    const { flight_number, destination, scheduled_departure_time_est, scheduled_arrival_time_est } = flight;
    const { status, available_seats, prices } = day;
    const times = { scheduled_departure_time_est, scheduled_arrival_time_est };
    return [{ flight_number, origin, destination, status, ...times, date, available_seats, prices }];
  });
}
