// The messages on screen: when they are drawn, and how the view follows a growing reply.

import { byId, setChildren } from "./dom.js";
import { AssistantMessage, UserMessage } from "./messages.js";

const MIN_PAUSE_MS = 25;
// A drawing is followed by a pause this many times as long, so even a huge table leaves the page responsive.
const PAUSE_FACTOR = 4;
const END_MARGIN_PX = 8;

export class Transcript {
  #scroller = byId("scroller");
  #list = byId("messages");
  #toEnd = byId("to-end");
  #actions;
  #views = new WeakMap();
  #last;
  #isBusy = false;
  #isFollowing = true;
  #lastTop = 0;
  #isScheduled = false;
  #pause = MIN_PAUSE_MS;

  // `actions` has retry() and edit(message, text).
  constructor(actions) {
    this.#actions = actions;
    this.#scroller.addEventListener("scroll", () => this.#noteScroll(), { passive: true });
    this.#toEnd.onclick = () => this.follow();
    // Whoever opens the thoughts wants to read them from the top.
    this.#list.addEventListener("click", ({ target }) => target.closest("summary") && (this.#isFollowing = false));
    const resizes = new ResizeObserver(() => this.#keepUp());
    resizes.observe(this.#scroller);
    resizes.observe(this.#list);
  }

  get isEditing() {
    return this.#list.querySelector(".editor") !== null;
  }

  show(messages, isBusy) {
    const views = messages.map((message) => this.#viewOf(message));
    this.#last = views.at(-1);
    this.#isBusy = isBusy;
    for (const view of views) view.update({ isBusy, isLast: view === this.#last });
    const nodes = views.map((view) => view.node);
    setChildren(this.#list, nodes);
    byId("welcome").hidden = messages.length > 0;
    this.#keepUp();
  }

  // The last message has grown. Tokens come faster than frames, so many share one drawing.
  grow() {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    const draw = () => {
      const start = performance.now();
      this.#isScheduled = false;
      this.#last?.update({ isBusy: this.#isBusy, isLast: true });
      this.#keepUp();
      this.#pause = Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * (performance.now() - start));
    };
    setTimeout(() => requestAnimationFrame(draw), this.#pause);
  }

  follow() {
    this.#isFollowing = true;
    this.#scrollToEnd();
    this.#toEnd.hidden = true;
  }

  edit(message) {
    this.#viewOf(message).edit();
  }

  #viewOf(message) {
    const View = message.role === "user" ? UserMessage : AssistantMessage;
    if (!this.#views.has(message)) this.#views.set(message, new View(message, this.#actions));
    return this.#views.get(message);
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < END_MARGIN_PX;
  }

  #scrollToEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastTop = this.#scroller.scrollTop;
  }

  // Any move up lets go of the end, and coming down to the end takes hold again. The view also moves up when the
  // text shrinks, but it is then at the very end.
  #noteScroll() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    if (scrollTop < this.#lastTop && scrollHeight - scrollTop - clientHeight > 1) this.#isFollowing = false;
    else if (scrollTop > this.#lastTop && this.#isAtEnd()) this.#isFollowing = true;
    this.#lastTop = scrollTop;
    this.#toEnd.hidden = this.#isFollowing || this.#isAtEnd();
  }

  #keepUp() {
    const selection = getSelection();
    if (!selection.isCollapsed && this.#list.contains(selection.anchorNode)) this.#isFollowing = false;
    this.#noteScroll();
    if (this.#isFollowing) this.#scrollToEnd();
  }
}
