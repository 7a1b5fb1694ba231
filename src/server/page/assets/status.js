// What the server offers: its state, its models, and the devices that run the chosen one.

import { getJson } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { clearNotice, showNotice } from "./notices.js";
import { openSettings, settings, settingsEvents, showServerDefaults } from "./settings.js";

const LOADING_POLL_MS = 1000;
const picker = byId("model-picker");
const chip = byId("device");

// `state` is "connecting", "ready", "loading", "locked" or "down". `model` is the name that requests give.
export const server = { state: "connecting", model: undefined, hasDevices: false };
// Sends "change" after each look at the server.
export const serverEvents = new EventTarget();

let latestLook = 0;
let timer;
let preferred;

function formatBytes(bytes = 0) {
  const [size, unit] = bytes >= 2 ** 30 ? [2 ** 30, "GiB"] : [2 ** 20, "MiB"];
  return `${(bytes / size).toFixed(1)} ${unit}`;
}

const facts = (pairs) =>
  element("dl", {}, ...pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

function deviceDetails(device) {
  return element(
    "section",
    {},
    element("h3", {}, `${device.is_gpu ? "GPU" : "CPU"}: ${device.description || device.name}`),
    facts([
      ["Device", [device.name, device.target].filter(Boolean).join(", ")],
      ["Weights", formatBytes(device.weights_bytes)],
      ["Cache", formatBytes(device.cache_bytes)],
      ["Scratch", formatBytes(device.scratch_bytes)],
    ]),
  );
}

function showChip(state, kind, name = "") {
  chip.dataset.state = state;
  chip.disabled = !server.hasDevices;
  setText(byId("device-kind"), kind);
  setText(byId("device-name"), name);
}

function showDevices(props) {
  const devices = props.devices ?? [];
  server.hasDevices = devices.length > 0;
  if (!server.hasDevices) return showChip("idle", "Not loaded");
  const gpus = devices.filter((device) => device.is_gpu);
  const isSplit = devices.some((device) => !device.is_gpu && device.weights_bytes > 0);
  const names = (gpus.length > 0 ? gpus : devices).map((device) => device.description || device.name).join(", ");
  if (gpus.length === 0) showChip("cpu", "CPU", names);
  else showChip(isSplit ? "cpu" : "gpu", isSplit ? "GPU + CPU" : "GPU", names);

  const context = props.default_generation_settings?.n_ctx;
  const summary = [
    ["Model", props.model_alias],
    ["Context", context && `${context.toLocaleString("en")} tokens`],
    ["Placement", props.placement],
  ];
  byId("device-details").replaceChildren(facts(summary.filter(([, value]) => value)), ...devices.map(deviceDetails));
}

function showModels(names, name) {
  picker.hidden = names.length < 2;
  byId("model-name").hidden = !picker.hidden;
  setText(byId("model-name"), name ?? "");
  // Rebuilding the list would close it under the user's hand.
  if (names.join("\n") !== [...picker.options].map((option) => option.value).join("\n")) {
    picker.replaceChildren(...names.map((each) => new Option(each, each)));
  }
  picker.value = name;
}

function showFailure(error) {
  server.hasDevices = false;
  if (error.status === 503) {
    server.state = "loading";
    showChip("idle", "Loading");
    showNotice("server", "The model is loading. You can write your message meanwhile.", { kind: "busy" });
    timer = setTimeout(refreshServer, LOADING_POLL_MS);
  } else if (error.status === 401) {
    server.state = "locked";
    showChip("down", "Locked");
    const text = settings.apiKey ? "The server refused the API key." : "This server needs an API key.";
    showNotice("server", text, { action: ["Enter key", () => openSettings("apiKey")] });
  } else {
    server.state = "down";
    showChip("down", "Offline");
    showNotice("server", error.message, { action: ["Try again", refreshServer] });
  }
}

async function look() {
  const { data } = await getJson("v1/models");
  const names = data.map(({ id }) => id);
  const loaded = data.find(({ status }) => status?.value === "loaded")?.id;
  const name = [preferred, server.model, loaded].find((each) => names.includes(each)) ?? names[0];
  const props = name && (await getJson(`props?model=${encodeURIComponent(name)}`));
  return { names, name, props };
}

// Only a loading server is asked again unprompted.
export async function refreshServer() {
  clearTimeout(timer);
  const thisLook = ++latestLook;
  const { error, names, name, props } = await look().catch((failure) => ({ error: failure }));
  if (thisLook !== latestLook) return;
  if (error) {
    showFailure(error);
  } else {
    Object.assign(server, { state: "ready", model: name });
    showModels(names, props?.model_alias && names.length < 2 ? props.model_alias : name);
    showDevices(props ?? {});
    showServerDefaults(props?.default_generation_settings?.params ?? {});
    const text = "The server has no models. Download one with “ochre pull”.";
    if (name) clearNotice("server");
    else showNotice("server", text, { action: ["Look again", refreshServer] });
  }
  serverEvents.dispatchEvent(new Event("change"));
}

// Chooses the model if the server has it, as when a conversation that used it is opened.
export function preferModel(name) {
  if (!name || name === preferred) return;
  preferred = name;
  if (![...picker.options].some((option) => option.value === name) || name === server.model) return;
  server.model = name;
  refreshServer();
}

picker.onchange = () => preferModel(picker.value);
chip.onclick = () => byId("devices").showModal();
settingsEvents.addEventListener("change", refreshServer);
addEventListener("focus", () => server.state === "down" && refreshServer());
