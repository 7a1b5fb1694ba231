// The list of conversations, with export and import. On a narrow screen it is a drawer.

import { byId, element, iconButton, setChildren, setText } from "./dom.js";
import { fromFile, toFile } from "./format.js";
import { showNotice } from "./notices.js";
import * as store from "./store.js";

const narrow = matchMedia("(max-width: 800px)");

function download(conversations, name) {
  const href = URL.createObjectURL(new Blob([toFile(conversations)], { type: "application/json" }));
  element("a", { href, download: `${name}.json` }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}

export const exportOne = (conversation) => download([conversation], `ochre-chat-${conversation.id}`);

export async function exportAll() {
  download(await store.loadAll(), "ochre-chats");
}

async function importFile(file) {
  try {
    const { conversations, faults } = fromFile(await file.text());
    const added = await store.addAll(conversations);
    const known = conversations.length - added;
    const text = `Imported ${added} conversation${added === 1 ? "" : "s"}${known ? `; ${known} already here` : ""}.`;
    if (faults.length === 0) showNotice("import", text, { kind: "info" });
    else showNotice("import", `${text} Left out ${faults.length} damaged, starting with ${faults[0]}.`);
  } catch (error) {
    const reason = error instanceof DOMException ? store.reasonFor(error) : error.message;
    showNotice("import", `Nothing was imported: ${reason}.`);
  }
}

export class Sidebar {
  #actions;
  #rows = new Map();
  #currentId;
  #latestListing = 0;

  // `actions` has find(id), rename(id) and remove(id).
  constructor(actions) {
    this.#actions = actions;
    const picker = byId("import-file");
    byId("export").onclick = exportAll;
    byId("import").onclick = () => picker.click();
    picker.onchange = async () => {
      if (picker.files.length > 0) await importFile(picker.files[0]);
      picker.value = "";
      this.setOpen(false);
    };
    byId("open-sidebar").onclick = () => this.setOpen(true);
    byId("close-sidebar").onclick = byId("scrim").onclick = narrow.onchange = () => this.setOpen(false);
    byId("sidebar").addEventListener("click", ({ target }) => target.closest("a") && this.setOpen(false));
  }

  get isOpen() {
    return document.body.classList.contains("drawer-open");
  }

  setOpen(isOpen) {
    if (isOpen === this.isOpen) return;
    document.body.classList.toggle("drawer-open", isOpen);
    byId("chat").inert = isOpen;
    byId("open-sidebar").setAttribute("aria-expanded", isOpen);
    byId(isOpen ? "close-sidebar" : "open-sidebar").focus();
  }

  async refresh(currentId) {
    this.#currentId = currentId;
    const thisListing = ++this.#latestListing;
    const summaries = await store.list();
    if (thisListing !== this.#latestListing) return;
    this.#rows = new Map(summaries.map((summary) => [summary.id, this.#rowFor(summary)]));
    setChildren(byId("conversations"), [...this.#rows.values()]);
    byId("no-conversations").hidden = summaries.length > 0;
    byId("export").disabled = summaries.length === 0;
  }

  #rowFor({ id, title }) {
    const row = this.#rows.get(id) ?? this.#newRow(id);
    const link = row.firstChild;
    setText(link, title);
    link.title = title;
    link.setAttribute("aria-current", id === this.#currentId ? "page" : "false");
    return row;
  }

  #newRow(id) {
    const exportThis = async () => {
      const conversation = await this.#actions.find(id);
      if (conversation) exportOne(conversation);
    };
    return element(
      "li",
      {},
      element("a", { href: `#${id}`, dir: "auto" }),
      iconButton("edit", "Rename conversation", () => this.#actions.rename(id)),
      iconButton("export", "Export conversation", exportThis),
      iconButton("delete", "Delete conversation", () => this.#actions.remove(id)),
    );
  }
}
