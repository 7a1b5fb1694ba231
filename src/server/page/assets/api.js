// Requests to the server. URLs are relative, so the page works under a proxy's prefix.

import { settings } from "./settings.js";

export class ServerError extends Error {
  // `status` is 0 if no answer came, or it broke off. `details` is the server's error object.
  constructor(status, message, details = {}) {
    super(message);
    this.status = status;
    this.details = details;
  }
}

async function request(path, options = {}) {
  const headers = { ...options.headers };
  if (settings.apiKey) headers.Authorization = `Bearer ${settings.apiKey}`;
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ServerError(0, "The server cannot be reached. Check that it is running.");
  });
  if (response.ok) return response;
  // A proxy may answer with a page of its own.
  const error = (await response.json().catch(() => null))?.error ?? {};
  throw new ServerError(response.status, error.message ?? `The server answered with status ${response.status}.`, error);
}

export const getJson = async (path) => (await request(path)).json();

// The data of each event. The server writes each on one line.
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield line.slice("data:".length).trim();
  }
}

// The chunks of a chat completion. Throws unless the server ends the stream in good order.
export async function* streamChat(body, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, stream: true, timings_per_token: true }),
    signal,
  });
  let isDone = false;
  for await (const data of eventsOf(response)) {
    isDone ||= data === "[DONE]";
    if (isDone) continue;
    const chunk = JSON.parse(data);
    const { error } = chunk;
    if (error) throw new ServerError(Number(error.code ?? 500), error.message ?? String(error), error);
    yield chunk;
  }
  if (!isDone) throw new ServerError(0, "The connection was lost before the reply ended.");
}
