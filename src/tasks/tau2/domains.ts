import { reads as airlineReads } from "./airline/reads.js";
import { type Airline, airlineDatabase } from "./airline/records.js";
import { writes as airlineWrites } from "./airline/writes.js";
import { commonTools, type Domain } from "./domain.js";
import { reads as retailReads } from "./retail/reads.js";
import { type Retail, retailDatabase } from "./retail/records.js";
import { writes as retailWrites } from "./retail/writes.js";

const airline: Domain<Airline> = {
  database: airlineDatabase,
  // Balances are floats. Fares and payments are whole dollars.
  isFloat: (key, record) => key === "amount" && "source" in record,
  tools: { ...airlineReads, ...airlineWrites, ...commonTools },
};

const retail: Domain<Retail> = {
  database: retailDatabase,
  isFloat: () => true,
  tools: { ...retailReads, ...retailWrites, ...commonTools },
};

export type DomainName = "airline" | "retail";

export const DOMAINS: Record<DomainName, Domain> = { airline, retail };
