// The settings, in localStorage, and their dialog. Each is the text of the form's field of that name, and an empty one
// leaves the choice to the server.

import { byId } from "./dom.js";
import { VERSION } from "./format.js";
import { clearNotice, showNotice } from "./notices.js";

const KEY = "ochre.settings";
const NEWER = "The saved settings are from a newer version of ochre";
const dialog = byId("settings");
const form = dialog.querySelector("form");
const fields = [...form.elements].filter((field) => field.name);
const samplingFields = fields.filter((field) => field.type === "number");

export const settings = Object.fromEntries(fields.map(({ name }) => [name, ""]));
// Sends "change" when the user saves the dialog, here or in another tab.
export const settingsEvents = new EventTarget();

// `damaged` is the stored text, if it is not settings of any version.
function readStored() {
  let text = null;
  try {
    text = localStorage.getItem(KEY);
    const stored = JSON.parse(text);
    if (stored?.version >= VERSION) return { stored };
  } catch {
    // Storage that is turned off counts as empty.
  }
  return { stored: {}, damaged: text };
}

const warn = (cause) => showNotice("settings", `${cause}, so changed settings last only until this tab closes.`);

function apply(values) {
  for (const { name } of fields) if (typeof values[name] === "string") settings[name] = values[name];
  document.documentElement.dataset.theme = settings.theme;
  settingsEvents.dispatchEvent(new Event("change"));
}

function loadStored() {
  const { stored, damaged } = readStored();
  if (stored.version > VERSION) warn(NEWER);
  else if (damaged) showNotice("settings", "The saved settings are damaged, so the defaults are in use.");
  else apply(stored);
}

// Only the changes are written, so those of another tab stay.
function store(changes) {
  const { stored, damaged } = readStored();
  if (stored.version > VERSION) return warn(NEWER);
  try {
    if (damaged) localStorage.setItem(`${KEY}.damaged.${Date.now()}`, damaged);
    localStorage.setItem(KEY, JSON.stringify({ ...stored, ...changes, version: VERSION }));
    clearNotice("settings");
  } catch {
    warn("The browser's storage is full or turned off");
  }
}

export function openSettings(focusedName) {
  for (const field of fields) field.value = settings[field.name];
  const before = new Map(fields.map((field) => [field, field.value]));
  form.onsubmit = () => {
    const changed = fields.filter((field) => field.value !== before.get(field));
    const changes = Object.fromEntries(changed.map(({ name, value }) => [name, value.trim()]));
    store(changes);
    apply(changes);
  };
  dialog.showModal();
  if (focusedName) form.elements[focusedName].focus();
}

export function showServerDefaults(params) {
  for (const field of samplingFields) {
    const value = params[field.name];
    // A default is a float that was widened, and "none" is -1, which may have become unsigned.
    const isSet = typeof value === "number" && value >= 0 && value !== 2 ** 32 - 1;
    const shown = isSet && (Number.isInteger(value) ? value : Number(value.toPrecision(6)));
    field.placeholder = isSet ? shown : (field.dataset.unset ?? "");
  }
}

// The fields of a request that the user has chosen.
export function requestOptions() {
  const chosen = samplingFields.filter(({ name }) => settings[name]);
  const options = Object.fromEntries(chosen.map(({ name }) => [name, Number(settings[name])]));
  if (settings.thinking) options.chat_template_kwargs = { enable_thinking: settings.thinking === "on" };
  return options;
}

addEventListener("storage", ({ key }) => key === KEY && loadStored());
loadStored();
