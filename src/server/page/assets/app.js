// Joins the parts: which conversation is open, and what sending, stopping, editing and retrying do to it.

import { announce, byId, fitHeight, isComposing, makeMessageBox } from "./dom.js";
import { faultOf, newConversation, titleFrom } from "./format.js";
import { ask, clearNotice, showNotice } from "./notices.js";
import { fillReply, newReply } from "./reply.js";
import { openSettings } from "./settings.js";
import { exportAll, exportOne, Sidebar } from "./sidebar.js";
import { preferModel, refreshServer, server, serverEvents } from "./status.js";
import * as store from "./store.js";
import { Transcript } from "./transcript.js";

const SAVE_PERIOD_MS = 2000;
const ANNOUNCED_LENGTH = 1000;

const input = byId("input");
const transcript = new Transcript({ retry, edit });
const sidebar = new Sidebar({ find, rename, remove });
// The AbortController of each conversation that is being answered. A reply goes on while another is on screen.
const replies = new Map();
let current = newConversation();

const canSend = () => !replies.has(current) && server.state !== "loading";

async function find(id) {
  return [current, ...replies.keys()].find((conversation) => conversation.id === id) ?? store.load(id);
}

// A damaged record is never opened or written. It can be exported and deleted.
function isSound(conversation) {
  const fault = faultOf(conversation);
  const text = `That conversation is damaged, and was left as it is: ${fault}.`;
  if (fault) showNotice("damage", text, { action: ["Export it", () => exportOne(conversation)] });
  return !fault;
}

function focusInput() {
  // On a phone this would raise the keyboard over the text.
  if (!matchMedia("(pointer: coarse)").matches) input.focus();
}

function showControls() {
  const isBusy = replies.has(current);
  if (!isBusy && document.activeElement === byId("stop")) focusInput();
  byId("stop").hidden = !isBusy;
  byId("send").hidden = isBusy;
  byId("send").disabled = !canSend() || !input.value.trim();
}

function showTitles() {
  document.title = current.title ? `${current.title} · ochre` : "ochre";
  sidebar.refresh(current.id);
}

function show() {
  transcript.show(current.messages, replies.has(current));
  showControls();
  showTitles();
}

// The address names the open conversation, so that reloading and going back work.
async function openFromAddress() {
  const { hash } = location;
  const found = hash && (await find(hash.slice(1)));
  if (hash !== location.hash) return;
  clearNotice("damage");
  current = found && isSound(found) ? found : newConversation();
  preferModel(current.messages.at(-1)?.model);
  show();
  transcript.follow();
  focusInput();
}

function startNewChat() {
  history.replaceState(null, "", "#");
  openFromAddress();
}

// Makes `messages` the open conversation, and adds the model's reply.
async function answer(messages) {
  const conversation = current;
  const reply = newReply(server.model);
  const controller = new AbortController();
  if (!conversation.title) history.pushState(null, "", `#${conversation.id}`);
  conversation.title ||= titleFrom(messages[0].content);
  Object.assign(conversation, { messages: [...messages, reply], updated: Date.now() });
  replies.set(conversation, controller);
  store.save(conversation);
  show();
  transcript.follow();
  focusInput();
  announce("Waiting for the reply");

  const saving = setInterval(store.save, SAVE_PERIOD_MS, conversation);
  let hasStarted = false;
  await fillReply(reply, messages, controller, () => {
    // This request may have made the server load the model.
    if (!hasStarted && !server.hasDevices) refreshServer();
    hasStarted = true;
    if (conversation === current) transcript.grow();
  });
  clearInterval(saving);
  await store.save(conversation);
  replies.delete(conversation);
  if (conversation === current) show();
  const start = reply.content.slice(0, ANNOUNCED_LENGTH);
  announce(reply.error ?? (reply.ending === "stopped" ? "Stopped" : `Reply finished. ${start}`));
  refreshServer();
  return reply;
}

function send() {
  if (!canSend() || !input.value.trim()) return;
  const message = { role: "user", content: input.value };
  input.value = "";
  fitHeight(input);
  answer([...current.messages, message]);
}

function edit(message, content) {
  if (canSend()) answer([...current.messages.slice(0, current.messages.indexOf(message)), { role: "user", content }]);
}

// An answer is not given up for a retry that brings nothing.
async function retry() {
  if (!canSend()) return;
  const conversation = current;
  const before = conversation.messages;
  clearNotice("retry");
  const reply = await answer(before.slice(0, -1));
  if (reply.content || !before.at(-1).content) return;
  conversation.messages = before;
  store.save(conversation);
  if (conversation === current) show();
  if (reply.error) showNotice("retry", `The retry failed, so the earlier reply was kept. ${reply.error}`);
}

async function rename(id) {
  const title = await ask({ title: "Rename conversation", verb: "Rename", value: (await find(id))?.title ?? "" });
  const conversation = title?.trim() && (await find(id));
  if (!conversation || !isSound(conversation)) return;
  conversation.title = titleFrom(title);
  store.save(conversation);
}

async function remove(id) {
  const conversation = await find(id);
  if (!conversation) return;
  const text = `“${conversation.title ?? "Damaged conversation"}” will be deleted from this browser for good.`;
  if ((await ask({ title: "Delete conversation?", text, verb: "Delete" })) === null) return;
  replies.get(conversation)?.abort();
  await store.remove(conversation);
  if (id === current.id) startNewChat();
}

// Shows what another tab did to the open conversation, unless there is work on it here: that will become a copy.
async function adopt(id) {
  const isIdle = () => id === current.id && !replies.has(current) && !store.isUnsaved(current) && !transcript.isEditing;
  if (!isIdle()) return;
  const stored = await store.load(id);
  if (!isIdle()) return;
  if (!stored || !isSound(stored)) return startNewChat();
  // Messages that are the same keep their views.
  const isSame = (message, index) => JSON.stringify(message) === JSON.stringify(current.messages[index]);
  const messages = stored.messages.map((message, i) => (isSame(message, i) ? current.messages[i] : message));
  Object.assign(current, stored, { messages });
  show();
}

const onStore = (type, listener) => store.storeEvents.addEventListener(type, ({ detail }) => listener(detail));
onStore("change", showTitles);
onStore("remote", adopt);
onStore("saved", () => clearNotice("store"));
onStore("failure", (reason) => {
  const text = `Changes are not being saved: ${reason}. They stay in this tab until it closes, and can be exported.`;
  showNotice("store", text, { action: ["Export", exportAll] });
});
onStore("copied", () => {
  if (current.title) history.replaceState(null, "", `#${current.id}`);
  showNotice("copy", "Another tab changed this conversation, so yours was saved as a copy.", { kind: "info" });
});
serverEvents.addEventListener("change", showControls);

makeMessageBox(input);
input.addEventListener("input", showControls);
input.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowUp" || input.value || isComposing(event) || replies.has(current)) return;
  const last = current.messages.findLast(({ role }) => role === "user");
  if (!last) return;
  event.preventDefault();
  transcript.edit(last);
});
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("stop").onclick = () => replies.get(current)?.abort();
byId("skip").onclick = () => input.focus();
byId("open-settings").onclick = () => openSettings();

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog[open]")) return;
  if (sidebar.isOpen) sidebar.setOpen(false);
  else replies.get(current)?.abort();
});
addEventListener("hashchange", openFromAddress);
addEventListener("beforeunload", (event) => {
  if (store.hasUnsaved() || replies.size > 0) event.preventDefault();
});

openFromAddress();
refreshServer();
