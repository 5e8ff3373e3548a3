import { openaiApi } from "./api.js";
import { ApiError, type Handler, listen } from "./http.js";
import { type Backend, newId } from "./request.js";

const handlers = new Map<string, Handler>();
let started: Promise<string> | undefined;

export interface PrivateEndpoint {
  baseURL: string;
  close(): void;
}

/** Serves a model under a path that can't be guessed. All such paths share one port. */
export async function openPrivateEndpoint(
  backend: Backend,
  onError: (error: unknown) => void,
): Promise<PrivateEndpoint> {
  started ??= start();
  const origin = await started;
  const secret = newId("");
  const api = openaiApi(backend);
  handlers.set(secret, (request) =>
    api(request).catch((error) => {
      onError(error);
      throw error;
    }),
  );
  return { baseURL: `${origin}/${secret}/v1`, close: () => void handlers.delete(secret) };
}

async function start(): Promise<string> {
  const { server, origin } = await listen(async (request) => {
    const [, secret = "", ...rest] = request.path.split("/");
    const handler = handlers.get(secret);
    if (handler) return handler({ ...request, path: `/${rest.join("/")}` });
    throw new ApiError(410, "This base URL's rollout has ended. Each rollout has its own, so don't keep a client.");
  }, 0);
  // The rollouts keep the process alive for as long as it is needed.
  server.unref().on("connection", (socket) => socket.unref());
  return origin;
}
