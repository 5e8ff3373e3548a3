export { emailTask } from "./email/task.js";
