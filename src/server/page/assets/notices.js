// Banners above the conversation, and questions in a dialog.

import { button, byId, element, iconButton } from "./dom.js";

const shown = new Map();

export function clearNotice(topic) {
  shown.get(topic)?.remove();
  shown.delete(topic);
}

// A topic has one notice at most. `action` is a label and a function.
export function showNotice(topic, text, { kind = "problem", action } = {}) {
  if (shown.get(topic)?.firstChild.textContent === text) return;
  clearNotice(topic);
  const notice = element("div", { className: `notice ${kind}` }, element("p", {}, text));
  if (action) notice.append(button(...action));
  notice.append(iconButton("close", "Dismiss", () => clearNotice(topic)));
  shown.set(topic, notice);
  byId("notices").append(notice);
}

// Gives the text that was entered, which is asked for only if there is a `value`, or null if the user declined.
export function ask({ title, text = "", verb, value }) {
  const dialog = byId("question");
  const input = byId("question-input");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  byId("question-accept").textContent = verb;
  input.hidden = input.disabled = value === undefined;
  input.value = value ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  if (!input.hidden) input.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "accept" ? input.value : null);
  });
}

for (const closer of document.querySelectorAll("dialog [data-closes]")) {
  closer.onclick = () => closer.closest("dialog").close();
}
