import { z } from "zod";
import { tableOf } from "../domain.js";
import { Table } from "../table.js";

// Fields are listed in the order in which tools show them.

const options = z.record(z.string(), z.string());
const ids = z.array(z.string());
const unset = <Value>(schema: z.ZodType<Value>) => schema.nullable().default(null);

/** Products and variants are found by the ids in them: their keys are numbers, which are marked to keep their order. */
const keyedBy = <Item>(item: z.ZodType<Item>, idOf: (item: Item) => string): z.ZodType<Map<string, Item>> =>
  tableOf(item).transform((items) => new Map(Array.from(items.values(), (each) => [idOf(each), each])));

const variant = z.object({ item_id: z.string(), options, available: z.boolean(), price: z.number() });

const product = z.object({
  name: z.string(),
  product_id: z.string(),
  variants: keyedBy(variant, ({ item_id }) => item_id),
});

export const address = z.object({
  address1: z.string().describe("Street and number."),
  address2: z.string().describe("Flat or suite; empty if there is none."),
  city: z.string(),
  country: z.string().describe("Written like USA."),
  state: z.string().describe("Its two-letter code."),
  zip: z.string(),
});

const paymentMethod = z.discriminatedUnion("source", [
  z.object({ source: z.literal("credit_card"), id: z.string(), brand: z.string(), last_four: z.string() }),
  z.object({ source: z.literal("gift_card"), id: z.string(), balance: z.number() }),
  z.object({ source: z.literal("paypal"), id: z.string() }),
]);

const user = z.object({
  user_id: z.string(),
  name: z.object({ first_name: z.string(), last_name: z.string() }),
  address,
  email: z.string(),
  payment_methods: z.record(z.string(), paymentMethod),
  orders: ids,
});

const order = z.object({
  order_id: z.string(),
  user_id: z.string(),
  address,
  items: z.array(
    z.object({ name: z.string(), product_id: z.string(), item_id: z.string(), price: z.number(), options }),
  ),
  status: z.string(),
  fulfillments: z.array(z.object({ tracking_id: ids, item_ids: ids })),
  payment_history: z.array(
    z.object({ transaction_type: z.enum(["payment", "refund"]), amount: z.number(), payment_method_id: z.string() }),
  ),
  cancel_reason: unset(z.string()),
  exchange_items: unset(ids),
  exchange_new_items: unset(ids),
  exchange_payment_method_id: unset(z.string()),
  exchange_price_difference: unset(z.number()),
  return_items: unset(ids),
  return_payment_method_id: unset(z.string()),
});

export const retailDatabase = z
  .object({ products: keyedBy(product, ({ product_id }) => product_id), users: tableOf(user), orders: tableOf(order) })
  .transform(({ products, users, orders }) => () => ({
    products: new Table(products, () => "Product not found"),
    users: new Table(users, () => "User not found"),
    orders: new Table(orders, () => "Order not found"),
  }));

export type Retail = ReturnType<z.output<typeof retailDatabase>>;
export type Order = z.output<typeof order>;
export type PaymentMethod = z.output<typeof paymentMethod>;
export type User = z.output<typeof user>;
export type Variant = z.output<typeof variant>;
