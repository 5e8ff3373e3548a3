import { FatalError } from "../../core/errors.js";
import { type HttpError, LONGEST_WAIT_MS } from "../http/retry.js";
import { type Address, publicUrl } from "./address.js";

const SPENT_QUOTA =
  /insufficient_quota|billing_hard_limit|billing_not_active|billing_error|exceeded your current quota|credit balance is too low|reached your specified (workspace )?API usage limits/i;
const UNKNOWN_MODEL =
  /model_not_found|DeploymentNotFound|invalid model|unknown model|not a valid model|model\b[^.]{0,120}(does not exist|not found)/i;
const BAD_KEY = /invalid_api_key|API key not valid|incorrect API key/i;
const TOO_LONG =
  /context_length_exceeded|exceed_context_size|string_above_max_length|maximum (context|model) length|context (length|window|size|limit)|(prompt|input) is too long|input token count .{0,40}exceeds/i;

/** Stops the run where no later call can fare better. */
export function throwIfFatal({ status, body, message, retryAfterMs = 0 }: HttpError, address: Address): void {
  const stop = (advice: string): never => {
    throw new FatalError(`${message}\n${advice}`);
  };
  if (status >= 500) return;
  if (status === 402 || SPENT_QUOTA.test(body)) stop("The account's quota or credit is spent. Top it up, then resume.");
  if (status === 429 && retryAfterMs > LONGEST_WAIT_MS) {
    stop(`The rate limit lifts in ${Math.ceil(retryAfterMs / 60_000)} minutes. Resume then.`);
  }
  if (status === 429) return;
  if (status === 407) stop("The proxy wants a login. Put it in HTTPS_PROXY or HTTP_PROXY.");
  if (UNKNOWN_MODEL.test(body)) stop("Check the model's name, and that this account may use it.");
  if (status === 401 || status === 403 || BAD_KEY.test(body)) {
    const { keyVariable } = address;
    stop(keyVariable ? `Check the key in ${keyVariable}.` : "Name the variable that holds its key in api_key_env.");
  }
  if (status === 404 || status === 405 || status < 400) {
    stop(`Check the model's name and the base URL, which usually ends in /v1. We called ${publicUrl(address.url)}.`);
  }
}

export const isContextOverflow = ({ status, body }: HttpError): boolean =>
  (status === 400 || status === 413 || status === 422 || status === 500) && TOO_LONG.test(body);
