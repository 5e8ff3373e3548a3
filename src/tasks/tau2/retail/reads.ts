import { z } from "zod";
import { text, toolsOver } from "../domain.js";
import type { Retail, User } from "./records.js";

const tool = toolsOver<Retail>();

export const userId = text("The customer's user id, in the form first_last_1234.");
export const orderId = text("The order's id with its leading #, in the form #W1234567.");

export const reads = {
  find_user_id_by_email: tool(
    "Find a customer's user id from their email address.",
    { email: z.string() },
    ({ email }, retail) => findUserId(retail, (user) => sameText(user.email, email)),
  ),
  find_user_id_by_name_zip: tool(
    "Find a customer's user id from their name and zip code. Use it when their email address is unknown or finds nobody.",
    { first_name: z.string(), last_name: z.string(), zip: z.string() },
    ({ first_name, last_name, zip }, retail) =>
      findUserId(
        retail,
        ({ name, address }) =>
          address.zip === zip && sameText(name.first_name, first_name) && sameText(name.last_name, last_name),
      ),
  ),
  get_user_details: tool(
    "Show a customer's profile: address, payment methods and order ids.",
    { user_id: userId },
    ({ user_id }, { users }) => users.get(user_id),
  ),
  get_order_details: tool(
    "Show an order: status, items, address, tracking and payments.",
    { order_id: orderId },
    ({ order_id }, { orders }) => orders.get(order_id),
  ),
  get_product_details: tool(
    "Show a product and all of its variants, with their options, prices and availability.",
    { product_id: text("The product's id of ten digits. An item id will not do.") },
    ({ product_id }, { products }) => products.get(product_id),
  ),
  get_item_details: tool(
    "Show one variant of a product: its options, price and availability.",
    { item_id: text("The variant's item id of ten digits. A product id will not do.") },
    ({ item_id }, { products }) => {
      const product = products.all().find(({ variants }) => variants.has(item_id));
      if (!product) throw new Error("Item not found");
      return product.variants.get(item_id);
    },
  ),
  list_all_product_types: tool("List the shop's products by name, with their product ids.", {}, (_input, retail) => {
    const products = retail.products.all().sort((a, b) => (a.name < b.name ? -1 : 1));
    return new Map(products.map(({ name, product_id }) => [name, product_id]));
  }),
};

const sameText = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

function findUserId({ users }: Retail, matches: (user: User) => boolean): string {
  const user = users.all().find(matches);
  if (!user) throw new Error("User not found");
  return user.user_id;
}
