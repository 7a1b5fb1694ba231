// Conversations as they are stored and exported. docs/page.md describes the fields.

// Of the database, the settings and exported files.
export const VERSION = 1;
export const TIMINGS = ["prompt_n", "cache_n", "predicted_n", "predicted_per_second"];

const FORMAT = "ochre-chat";
const TEXTS = ["role", "content", "reasoning", "model", "ending", "error"];
const TITLE_LENGTH = 80;

// crypto.randomUUID exists only on https and localhost.
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const newConversation = () => ({ id: newId(), revision: 0, title: "", updated: 0, messages: [] });

export function titleFrom(text) {
  const start = text.trim().slice(0, 10 * TITLE_LENGTH);
  return [...start.replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("") || "Untitled";
}

// The named fields that have the given type.
export function pick(object, names, type) {
  const present = names.filter((name) => typeof object?.[name] === type);
  return Object.fromEntries(present.map((name) => [name, object[name]]));
}

export function toFile(conversations) {
  // A damaged record goes out with whatever it has.
  const exported = conversations.map(({ revision, ...fields }) => fields);
  return JSON.stringify({ format: FORMAT, version: VERSION, conversations: exported }, null, 2);
}

// Whether each of the named fields is absent or has the given type.
const areAll = (object, names, type) => names.every((name) => object?.[name] == null || typeof object[name] === type);

function faultOfMessage(message) {
  if (!["user", "assistant"].includes(message?.role)) return "has neither the role user nor assistant";
  if (typeof message.content !== "string") return "has no text";
  if (!areAll(message, TEXTS, "string") || !areAll(message.timings, TIMINGS, "number")) return "has a wrong field";
}

// Why a stored or imported conversation cannot be used, or undefined if it can.
export function faultOf(conversation) {
  if (!Array.isArray(conversation?.messages)) return "it has no list of messages";
  if (typeof conversation.title !== "string") return "it has no title";
  if (!Number.isFinite(conversation.updated)) return "it has no time";
  const index = conversation.messages.findIndex(faultOfMessage);
  if (index >= 0) return `message ${index + 1} ${faultOfMessage(conversation.messages[index])}`;
}

// The known fields, in a fixed order.
export function plainMessage(message) {
  const timings = message.timings ? { timings: pick(message.timings, TIMINGS, "number") } : {};
  return { ...pick(message, TEXTS, "string"), ...timings };
}

function imported({ id, title, updated, messages }) {
  return {
    id: typeof id === "string" && /^[\w-]{1,64}$/.test(id) ? id : newId(),
    revision: 1,
    title: titleFrom(title),
    updated,
    messages: messages.map(plainMessage),
  };
}

// Gives the sound conversations, and the fault of each other one. Throws an error that ends the sentence "Nothing was
// imported: ...".
export function fromFile(text) {
  let file;
  try {
    file = JSON.parse(text);
  } catch {
    throw new Error("the file is not JSON");
  }
  if (file?.format === FORMAT && file.version > VERSION) {
    throw new Error(`the file has version ${file.version}, and this page reads version ${VERSION}. Update ochre`);
  }
  if (file?.format !== FORMAT || file.version !== VERSION || !Array.isArray(file.conversations)) {
    throw new Error("the file was not exported by this page");
  }
  const faults = file.conversations.map(faultOf);
  return {
    conversations: file.conversations.filter((_, i) => !faults[i]).map(imported),
    faults: faults.flatMap((fault, i) => (fault ? [`number ${i + 1}: ${fault}`] : [])),
  };
}
