// The view of one message. `update` brings it level with the message, and touches only what has changed.

import { button, copyButton, element, fitHeight, icon, iconButton, isComposing } from "./dom.js";
import { makeMessageBox, setText } from "./dom.js";
import { Markdown } from "./markdown.js";

const ENDINGS = new Map([
  ["stopped", "Stopped."],
  ["length", "The reply reached the limit on its length, or filled the context."],
  ["unfinished", "This reply is unfinished."],
]);

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// One token has no speed to speak of.
function describeSpeed({ predicted_per_second: speed, predicted_n: tokens = 0 }) {
  return (speed > 0 && tokens > 1 ? `${speed.toFixed(1)} tokens/s · ` : "") + count(tokens, "token");
}

function describePrompt({ prompt_n: read = 0, cache_n: cached = 0 }) {
  return ` · prompt ${count(read + cached, "token")}` + (cached > 0 ? `, ${cached.toLocaleString("en")} cached` : "");
}

// Markdown of a text that only grows.
class GrowingText {
  node = element("div", { className: "markdown" });
  #markdown = new Markdown(this.node);
  #length = 0;

  update(text, isLive) {
    if (!this.#markdown || (isLive && text.length === this.#length)) return;
    const added = text.slice(this.#length);
    this.#length = text.length;
    if (isLive) return this.#markdown.append(added);
    this.#markdown.finish(added);
    this.#markdown = null;
  }
}

function article(role, label, ...children) {
  const node = element("article", { className: `message ${role}` }, ...children);
  node.setAttribute("aria-label", label);
  return node;
}

export class UserMessage {
  #message;
  #actions;
  #editButton = iconButton("edit", "Edit message", () => this.edit());
  #parts;

  constructor(message, actions) {
    this.#message = message;
    this.#actions = actions;
    const copy = copyButton("Copy message", () => message.content);
    const bubble = element("div", { className: "bubble", dir: "auto" }, message.content);
    this.#parts = [bubble, element("footer", {}, copy, this.#editButton)];
    this.node = article("user", "You", ...this.#parts);
  }

  update({ isBusy }) {
    this.#editButton.disabled = isBusy;
  }

  edit() {
    const area = element("textarea", { value: this.#message.content, required: true, rows: 1, dir: "auto" });
    area.setAttribute("aria-label", "Edited message");
    const close = () => {
      this.node.replaceChildren(...this.#parts);
      this.#editButton.focus();
    };
    const hint = element("span", {}, "Sending replaces everything after this message.");
    const send = element("button", { className: "primary" }, "Send");
    const controls = element("div", {}, hint, button("Cancel", close), send);
    const form = element("form", { className: "editor" }, area, controls);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (area.value.trim()) this.#actions.edit(this.#message, area.value);
    };
    form.onkeydown = (event) => {
      if (event.key !== "Escape" || isComposing(event)) return;
      event.stopPropagation();
      close();
    };
    makeMessageBox(area);
    this.node.replaceChildren(form);
    fitHeight(area);
    area.focus();
  }
}

export class AssistantMessage {
  #message;
  #isLive = false;
  #answer = new GrowingText();
  #thoughts = new GrowingText();
  #foldLabel = element("span");
  #fold = element("details", {}, element("summary", {}, icon("chevron"), this.#foldLabel), this.#thoughts.node);
  #noteText = element("p");
  #newChat = element("a", { className: "button", href: "#" }, "New chat");
  #note = element("div", { className: "note" }, this.#noteText, this.#newChat);
  #speed = new Text();
  #prompt = element("span");
  #timings = element("span", { className: "timings" }, this.#speed, this.#prompt);
  #copy = copyButton("Copy reply", () => this.#message.content);
  #retry;

  constructor(message, actions) {
    this.#message = message;
    this.#retry = iconButton("retry", "Retry", actions.retry);
    this.#fold.ontoggle = () => this.#updateThoughts();
    const footer = element("footer", {}, this.#copy, this.#retry, this.#timings);
    this.node = article("assistant", "Assistant", this.#fold, this.#answer.node, this.#note, footer);
  }

  update({ isBusy, isLast }) {
    const { content, reasoning, ending, error, timings, model } = this.#message;
    const isLive = (this.#isLive = isBusy && isLast);
    this.node.setAttribute("aria-busy", isLive);
    this.node.classList.toggle("waiting", isLive && !content && !reasoning);

    this.#fold.hidden = !reasoning;
    this.#fold.classList.toggle("active", isLive && !content);
    setText(this.#foldLabel, isLive && !content ? "Thinking…" : "Thoughts");
    this.#updateThoughts();
    this.#answer.update(content, isLive);

    const note = isLive ? "" : (error ?? ENDINGS.get(ending) ?? (content ? "" : "The model gave no answer."));
    setText(this.#noteText, note);
    this.#note.hidden = !note;
    this.#note.classList.toggle("problem", Boolean(error));
    this.#newChat.hidden = ending !== "too-long";

    this.#copy.hidden = isLive || !content;
    this.#retry.hidden = isBusy || !isLast;
    setText(this.#speed, timings ? describeSpeed(timings) : "");
    setText(this.#prompt, timings && !isLive ? describePrompt(timings) : "");
    this.#timings.title = model ?? "";
  }

  // Folded thoughts cost nothing.
  #updateThoughts() {
    if (this.#fold.open) this.#thoughts.update(this.#message.reasoning ?? "", this.#isLive);
  }
}
