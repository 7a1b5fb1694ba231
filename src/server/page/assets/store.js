// Saved conversations, in IndexedDB. A write checks the record's revision in the same transaction, so no tab
// overwrites another's work. What cannot be written stays in memory, where it is still listed and exported.

import { faultOf, newId, plainMessage, VERSION } from "./format.js";

const NAME = "ochre";
const TABLE = "conversations";

// Sends "change" after any write, "copied" when one was diverted to a copy, "saved" when nothing is left unsaved,
// "failure" with the reason, and "remote" with the id that another tab wrote.
export const storeEvents = new EventTarget();
const emit = (type, detail) => storeEvents.dispatchEvent(new CustomEvent(type, { detail }));

const otherTabs = new BroadcastChannel(NAME);
const unsaved = new Set();
const removed = new WeakSet();
let writes = Promise.resolve();

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let connection = null;

// Fails with a VersionError if a newer page has upgraded the database.
async function connect() {
  const request = indexedDB.open(NAME, VERSION);
  request.onupgradeneeded = () => {
    // The index lists conversations without reading their messages.
    request.result.createObjectStore(TABLE, { keyPath: "id" }).createIndex("listing", ["updated", "title"]);
  };
  const database = await resultOf(request);
  database.onversionchange = database.onclose = () => {
    database.close();
    connection = null;
  };
  return database;
}

// Runs `work` on the table, and gives its result once all of it is committed.
async function transact(mode, work) {
  const transaction = (await (connection ??= connect())).transaction(TABLE, mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  return (await Promise.all([work(transaction.objectStore(TABLE)), committed]))[0];
}

export function reasonFor(error) {
  if (error?.name === "QuotaExceededError") return "the browser's storage is full";
  if (error?.name === "VersionError") return "the saved conversations belong to a newer version of ochre";
  return `the browser's storage cannot be used (${error?.name})`;
}

async function read(work, fallback) {
  try {
    return await transact("readonly", work);
  } catch (error) {
    emit("failure", reasonFor(error));
    return fallback;
  }
}

// Writes run one after another, since each needs the revision that the last one left.
function enqueue(write) {
  const result = writes.then(write);
  writes = result.catch(() => {});
  return result;
}

function publish(id) {
  otherTabs.postMessage(id);
  emit("change");
  if (unsaved.size === 0) emit("saved");
}

// Stored records, or their summaries, with the unsaved conversations in their place, newest first.
function withUnsaved(records) {
  const latest = new Map([...records, ...unsaved].map((record) => [record.id, record]));
  return [...latest.values()].sort((a, b) => b.updated - a.updated);
}

export const isUnsaved = (conversation) => unsaved.has(conversation);
export const hasUnsaved = () => unsaved.size > 0;

// The id, title and time of each conversation.
export async function list() {
  const summaries = await read(async (table) => {
    // A record that has lost its title or time is not in the index.
    const ids = await resultOf(table.getAllKeys());
    const found = new Map(ids.map((id) => [id, { id, updated: 0, title: "Damaged conversation" }]));
    const request = table.index("listing").openKeyCursor();
    for (let cursor; (cursor = await resultOf(request)); cursor.continue()) {
      found.set(cursor.primaryKey, { id: cursor.primaryKey, updated: cursor.key[0], title: cursor.key[1] });
    }
    return found.values();
  }, []);
  return withUnsaved(summaries);
}

export async function load(id) {
  return [...unsaved].find((held) => held.id === id) ?? read((table) => resultOf(table.get(id)), undefined);
}

export const loadAll = async () => withUnsaved(await read((table) => resultOf(table.getAll()), []));

// If another tab has changed the record, or it is damaged, the conversation becomes a copy with a new id.
export function save(conversation) {
  return enqueue(async () => {
    if (removed.has(conversation)) return;
    try {
      const changes = await transact("readwrite", async (table) => {
        const stored = await resultOf(table.get(conversation.id));
        const conflicts = stored && (stored.revision !== conversation.revision || faultOf(stored));
        const copy = conflicts ? { id: newId(), title: `${conversation.title} (copy)` } : {};
        const fresh = { ...copy, revision: (Number(conversation.revision) || 0) + 1 };
        table.put({ ...conversation, ...fresh });
        return fresh;
      });
      Object.assign(conversation, changes);
      unsaved.delete(conversation);
      if (changes.id) emit("copied");
      publish(conversation.id);
    } catch (error) {
      unsaved.add(conversation);
      emit("failure", reasonFor(error));
      emit("change");
    }
  });
}

export async function remove(conversation) {
  removed.add(conversation);
  await enqueue(async () => {
    try {
      if (conversation.revision !== 0) await transact("readwrite", (table) => table.delete(conversation.id));
      unsaved.delete(conversation);
      publish(conversation.id);
    } catch (error) {
      emit("failure", reasonFor(error));
    }
  });
  // There may be room now.
  for (const waiting of unsaved) save(waiting);
}

// Adds all the conversations or none, and gives the number that were new. None replaces a stored one.
export function addAll(conversations) {
  const textOf = ({ messages }) => JSON.stringify(messages.map(plainMessage));
  return enqueue(async () => {
    const added = await transact("readwrite", async (table) => {
      let count = 0;
      for (const conversation of conversations) {
        const stored = await resultOf(table.get(conversation.id));
        if (stored && !faultOf(stored) && textOf(stored) === textOf(conversation)) continue;
        table.add(stored ? { ...conversation, id: newId() } : conversation);
        count++;
      }
      return count;
    });
    publish(null);
    return added;
  });
}

otherTabs.onmessage = ({ data }) => {
  emit("remote", data);
  emit("change");
};
