import { chatCompletion } from "./chat-completions.js";
import { ApiError, type Handler } from "./http.js";
import type { Backend } from "./request.js";
import { createResponseStore } from "./response-store.js";
import { createResponse } from "./responses.js";

/** OpenAI's API in front of one model. Whatever model a request names, this one answers. */
export function openaiApi(backend: Backend): Handler {
  const store = createResponseStore();
  const model = { id: backend.modelId, object: "model", created: Math.floor(Date.now() / 1000), owned_by: "rollgym" };

  return async ({ method, path, body, signal }) => {
    const route = `${method} ${path.replace(/^(\/v1)+/, "").replace(/\/$/, "")}`;
    if (route === "POST /chat/completions") return chatCompletion(backend, await body(), signal);
    if (route === "POST /responses") return createResponse(backend, store, await body(), signal);
    if (route === "GET /models") return { json: { object: "list", data: [model] } };
    if (route.startsWith("GET /models/")) return { json: model };
    throw new ApiError(
      404,
      `rollgym's endpoint has no ${method} ${path.slice(0, 80)}. It serves /v1/chat/completions, /v1/responses and /v1/models.`,
    );
  };
}
