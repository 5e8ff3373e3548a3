import { z } from "zod";
import { text, toolsOver, total } from "../domain.js";
import { roundCents } from "../python.js";
import { entry } from "../table.js";
import { orderId, userId } from "./reads.js";
import { address, type Order, type PaymentMethod, type Retail, type Variant } from "./records.js";

const CANCEL_REASONS = ["no longer needed", "ordered by mistake"];
const NOT_PENDING = "Non-pending order cannot be modified";
const ASK_FIRST = "Give the customer the details and get a clear yes first.";

const tool = toolsOver<Retail>();

const paymentMethodId = (use: string) => text(`The id of the customer's payment method that ${use}.`);
const itemIds = z.array(z.string()).describe("Item ids from the order. Repeat an id for each unit of it.");
const swap = {
  order_id: orderId,
  item_ids: itemIds,
  new_item_ids: z.array(z.string()).describe("For each of item_ids in turn, the variant that replaces it."),
  payment_method_id: paymentMethodId("pays or receives the difference in price"),
};

export const writes = {
  cancel_pending_order: tool(
    `Cancel an order that is still pending. A gift card is refunded at once, any other method in 5 to 7 business days. ${ASK_FIRST}`,
    { order_id: orderId, reason: text(`Either "${CANCEL_REASONS.join('" or "')}".`) },
    ({ order_id, reason }, retail) => {
      const order = retail.orders.edit(order_id);
      if (order.status !== "pending") throw new Error("Non-pending order cannot be cancelled");
      if (!CANCEL_REASONS.includes(reason)) throw new Error("Invalid reason");
      for (const { amount, payment_method_id } of [...order.payment_history]) {
        record(order, methodOf(retail, order, payment_method_id), "refund", amount);
      }
      return Object.assign(order, { status: "cancelled", cancel_reason: reason });
    },
  ),

  modify_pending_order_address: tool(
    `Change where a pending order is sent. ${ASK_FIRST}`,
    { order_id: orderId, ...address.shape },
    ({ order_id, ...address }, retail) => Object.assign(stillPending(retail, order_id), { address }),
  ),

  modify_pending_order_payment: tool(
    `Pay for a pending order by another method, and refund the first. ${ASK_FIRST}`,
    { order_id: orderId, payment_method_id: paymentMethodId("should pay instead") },
    ({ order_id, payment_method_id }, retail) => {
      const order = stillPending(retail, order_id);
      const method = methodOf(retail, order, payment_method_id);
      const [paid, ...later] = order.payment_history;
      if (paid?.transaction_type !== "payment" || later.length > 0) {
        throw new Error("There should be exactly one payment for a pending order");
      }
      if (paid.payment_method_id === payment_method_id) {
        throw new Error("The new payment method should be different from the current one");
      }
      requireBalance(method, paid.amount, "the order");
      record(order, method, "payment", paid.amount);
      record(order, methodOf(retail, order, paid.payment_method_id), "refund", paid.amount);
      return order;
    },
  ),

  modify_pending_order_items: tool(
    `Swap items of a pending order for other variants of the same products. It works once for an order, so include every swap. ${ASK_FIRST}`,
    swap,
    ({ order_id, item_ids, new_item_ids, payment_method_id }, retail) => {
      const order = retail.orders.edit(order_id);
      if (order.status !== "pending") throw new Error(NOT_PENDING);
      requireItems(order, item_ids, (id) => `${id} not found`);
      if (item_ids.length !== new_item_ids.length) throw new Error("The number of items to be exchanged should match");
      const swaps = item_ids.map((id, index) => {
        if (id === new_item_ids[index]) throw new Error("The new item id should be different from the old item id");
        return priceSwap(retail, order, id, new_item_ids[index] as string);
      });
      const difference = total(swaps.map(({ extra }) => extra));
      const method = methodOf(retail, order, payment_method_id);
      requireBalance(method, difference, "the new item");
      record(order, method, difference > 0 ? "payment" : "refund", Math.abs(difference));

      // tau2 gives every swapped item the price and options of the last variant. Its target states depend on that fault.
      for (const { oldId, variant } of swaps) {
        const { price, options } = swaps.at(-1)?.variant ?? variant;
        Object.assign(itemOf(order, oldId), { item_id: variant.item_id, price, options });
      }
      return Object.assign(order, { status: "pending (item modified)" });
    },
  ),

  exchange_delivered_order_items: tool(
    `Request an exchange of delivered items for other variants of the same products. An order allows one exchange or return, so include every item. ${ASK_FIRST}`,
    swap,
    ({ order_id, item_ids, new_item_ids, payment_method_id }, retail) => {
      const order = retail.orders.edit(order_id);
      if (order.status !== "delivered") throw new Error("Non-delivered order cannot be exchanged");
      requireItems(order, item_ids, (id) => `Number of ${id} not found.`);
      if (item_ids.length !== new_item_ids.length) throw new Error("The number of items to be exchanged should match.");
      const swaps = item_ids.map((id, index) => priceSwap(retail, order, id, new_item_ids[index] as string));
      const difference = roundCents(total(swaps.map(({ extra }) => extra)));
      requireBalance(methodOf(retail, order, payment_method_id), difference, "the price difference");
      return Object.assign(order, {
        status: "exchange requested",
        exchange_items: item_ids.toSorted(),
        exchange_new_items: new_item_ids.toSorted(),
        exchange_payment_method_id: payment_method_id,
        exchange_price_difference: difference,
      });
    },
  ),

  return_delivered_order_items: tool(
    `Request a return of delivered items; the customer is then emailed how to send them. An order allows one exchange or return, so include every item. ${ASK_FIRST}`,
    {
      order_id: orderId,
      item_ids: itemIds,
      payment_method_id: paymentMethodId("gets the refund: the one that paid, or a gift card"),
    },
    ({ order_id, item_ids, payment_method_id }, retail) => {
      const order = retail.orders.edit(order_id);
      if (order.status !== "delivered") throw new Error("Non-delivered order cannot be returned");
      const { source } = methodOf(retail, order, payment_method_id);
      if (source !== "gift_card" && payment_method_id !== order.payment_history[0]?.payment_method_id) {
        throw new Error("Payment method should be the original payment method");
      }
      requireItems(order, item_ids, () => "Some item not found");
      return Object.assign(order, {
        status: "return requested",
        return_items: item_ids.toSorted(),
        return_payment_method_id: payment_method_id,
      });
    },
  ),

  modify_user_address: tool(
    `Change the default address in a customer's profile. ${ASK_FIRST}`,
    { user_id: userId, ...address.shape },
    ({ user_id, ...address }, { users }) => Object.assign(users.edit(user_id), { address }),
  ),
};

/** An order whose items have been changed counts as pending too. */
function stillPending({ orders }: Retail, id: string): Order {
  const order = orders.edit(id);
  if (!order.status.includes("pending")) throw new Error(NOT_PENDING);
  return order;
}

const methodOf = ({ users }: Retail, order: Order, id: string): PaymentMethod =>
  entry(users.edit(order.user_id).payment_methods, id, "Payment method not found");

function requireBalance(method: PaymentMethod, amount: number, purchase: string): void {
  if (method.source === "gift_card" && method.balance < amount) {
    throw new Error(`Insufficient gift card balance to pay for ${purchase}`);
  }
}

/** Adds to the order's history. Of all the methods, only a gift card has a balance to move. */
function record(order: Order, method: PaymentMethod, type: "payment" | "refund", amount: number): void {
  order.payment_history.push({ transaction_type: type, amount, payment_method_id: method.id });
  if (method.source !== "gift_card") return;
  method.balance = roundCents(method.balance + (type === "refund" ? amount : -amount));
}

function requireItems(order: Order, ids: string[], notFound: (id: string) => string): void {
  const held = order.items.map((item) => item.item_id);
  const count = (list: string[], id: string): number => list.filter((other) => other === id).length;
  const lacking = ids.find((id) => count(ids, id) > count(held, id));
  if (lacking !== undefined) throw new Error(notFound(lacking));
}

/** `requireItems` has seen to it that there is one. */
const itemOf = (order: Order, id: string) => order.items.find((item) => item.item_id === id) as Order["items"][number];

interface Swap {
  oldId: string;
  variant: Variant;
  extra: number;
}

function priceSwap({ products }: Retail, order: Order, oldId: string, newId: string): Swap {
  const item = itemOf(order, oldId);
  const variant = products.get(item.product_id).variants.get(newId);
  if (!variant) throw new Error("Variant not found");
  if (!variant.available) throw new Error(`New item ${newId} not found or available`);
  return { oldId, variant, extra: variant.price - item.price };
}
