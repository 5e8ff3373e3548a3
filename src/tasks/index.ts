export type { EmailOptions } from "./email/options.js";
export { emailTask } from "./email/task.js";
