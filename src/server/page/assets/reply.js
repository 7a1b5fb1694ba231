// Asks the server for the next message of a conversation.

import { ServerError, streamChat } from "./api.js";
import { pick, TIMINGS } from "./format.js";
import { requestOptions, settings } from "./settings.js";

// Replies that failed before any text are left out. Many templates want roles to alternate, so the user's messages
// around such a gap are joined.
function promptOf(history) {
  const messages = settings.system ? [{ role: "system", content: settings.system }] : [];
  for (const { role, content } of history) {
    if (!content) continue;
    if (messages.at(-1)?.role === role) messages.at(-1).content += `\n\n${content}`;
    else messages.push({ role, content });
  }
  return messages;
}

const isTooLong = (error) => error.details?.type === "exceed_context_size_error";

function explain(error) {
  if (!(error instanceof ServerError)) return `The server's answer could not be read: ${error.message}`;
  if (error.status === 401) return "The server needs a valid API key. Enter it in the settings, then retry.";
  if (!isTooLong(error)) return error.message;
  const { n_prompt_tokens: tokens, n_ctx: room } = error.details;
  const sizes = tokens && room ? `: it has ${tokens} tokens, and the context holds ${room}` : "";
  const cure = "Shorten a message, start a new chat, or restart the server with a larger --ctx-size.";
  return `This conversation is too long for the model${sizes}. ${cure}`;
}

// Its `ending` holds if the tab closes in mid-reply.
export const newReply = (model) => ({ role: "assistant", content: "", reasoning: "", model, ending: "unfinished" });

// Fills `message` as the reply to `history`, and calls `onProgress` after each part. Failures end up in the message.
export async function fillReply(message, history, controller, onProgress) {
  const body = { model: message.model, messages: promptOf(history), ...requestOptions() };
  let finishReason;
  try {
    for await (const { choices, timings } of streamChat(body, controller.signal)) {
      message.content += choices?.[0]?.delta?.content ?? "";
      message.reasoning += choices?.[0]?.delta?.reasoning_content ?? "";
      finishReason ??= choices?.[0]?.finish_reason;
      if (timings) message.timings = pick(timings, TIMINGS, "number");
      onProgress();
    }
    message.ending = finishReason === "length" ? "length" : "complete";
  } catch (error) {
    if (controller.signal.aborted) message.ending = "stopped";
    else Object.assign(message, { ending: isTooLong(error) ? "too-long" : "error", error: explain(error) });
    // Frees the server's slot if the stream is still open.
    controller.abort();
  }
}
