// Markdown blocks, built a line at a time as the text arrives.
//
// A whole line is read once, and finished blocks are never touched again. The unfinished last line is read on trial:
// what it adds is taken back before the next text. So an update costs the new text, and one paragraph at most.

import { copyButton, element } from "./dom.js";
import { highlight } from "./highlight.js";
import { inlineNodes } from "./inline.js";

// Longer lines, paragraphs and code go on in a further element, which bounds the browser's layout as well.
const PIECE_LENGTH = 8192;
const MAX_DEPTH = 16;
const MAX_COLUMNS = 64;

const QUOTE = /^ {0,3}> ?/;
const ITEM = /^([ \t]*)([-+*]|\d{1,9}[.)])(?: {1,4}(?! )|[ \t]|$)/;
const RULE = /^[ \t]*([-*_])(?:[ \t]*\1){2,}[ \t]*$/;
const HEADING = /^(#{1,6})(?:[ \t]|$)/;
const FENCE = /^(?:(`{3,})([^`]*)$|(~{3,})(.*))/;
const UNDERLINE = /^(?:={2,}|-{2,})$/;
// Too little of a line to tell what it starts.
const UNDECIDED = /^[\s\d.)>*+#`~|:=_-]{0,24}$/;

const nextColumn = (column, character) => (character === "\t" ? column + 4 - (column % 4) : column + 1);

function indentOf(line) {
  let column = 0;
  for (let at = 0; line[at] === " " || line[at] === "\t"; at++) column = nextColumn(column, line[at]);
  return column;
}

function unindent(line, columns) {
  let [at, column] = [0, 0];
  while (column < columns && (line[at] === " " || line[at] === "\t")) column = nextColumn(column, line[at++]);
  return " ".repeat(Math.max(0, column - columns)) + line.slice(at);
}

function cellsOf(row) {
  const cells = row.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
  return cells.slice(cells[0] ? 0 : 1, cells.at(-1) ? cells.length : -1);
}

// The class of each column, or null if the row is not the one under a table's head.
function alignmentsOf(row) {
  const cells = row.includes("|") ? cellsOf(row) : [];
  if (cells.length === 0 || cells.length > MAX_COLUMNS || !cells.every((cell) => /^:?-+:?$/.test(cell))) return null;
  return cells.map((cell) => (!cell.endsWith(":") ? "" : cell.startsWith(":") ? "centre" : "right"));
}

function tableRow(tag, row, alignments) {
  const cells = cellsOf(row).slice(0, alignments.length);
  return element("tr", {}, ...cells.map((cell, i) => element(tag, { className: alignments[i] }, ...inlineNodes(cell))));
}

// Where to cut a line that is too long: after a space if there is one, and never inside a surrogate pair.
function pieceEnd(text) {
  return text.lastIndexOf(" ", PIECE_LENGTH - 1) + 1 || PIECE_LENGTH - (text.codePointAt(PIECE_LENGTH - 1) > 0xffff);
}

export class Markdown {
  // These two are replaced and never changed, so that a trial is undone by putting the old values back.
  #containers; // the root, then the open quotes and list items: {node, isQuote} or {node, marker, least, indent}
  #leaf = null; // the open "paragraph", "code" or "table"

  #pending = "";
  #isMidLine = false; // the start of the pending line was cut off and read
  #trial = null;
  #drawn = new WeakMap(); // the text that each paragraph shows

  constructor(root) {
    this.#containers = [{ node: root }];
  }

  append(text) {
    this.#readWholeLines(text);
    if (!UNDECIDED.test(this.#pending)) {
      this.#trial = { containers: this.#containers, leaf: this.#leaf, added: [] };
      this.#read(this.#pending, "");
    }
    this.#drawParagraph();
  }

  // After this, nothing more may be appended.
  finish(text = "") {
    this.#readWholeLines(text);
    if (this.#pending) this.#read(this.#pending, "\n");
    this.#closeLeaf();
  }

  #readWholeLines(text) {
    if (this.#trial) {
      for (const node of this.#trial.added) node.remove();
      this.#containers = this.#trial.containers;
      this.#leaf = this.#trial.leaf;
      this.#trial = null;
    }
    const lines = (this.#pending + text).split("\n");
    for (let [index, line] of lines.entries()) {
      while (line.length > PIECE_LENGTH) {
        const end = pieceEnd(line);
        this.#read(line.slice(0, end), "");
        this.#isMidLine = true;
        line = line.slice(end);
      }
      if (index === lines.length - 1) {
        this.#pending = line;
      } else {
        this.#read(line.replace(/\r$/, ""), "\n");
        this.#isMidLine = false;
      }
    }
  }

  // `ending` is empty if more of the line may follow.
  #read(line, ending) {
    if (this.#isMidLine) {
      if (this.#leaf?.kind === "code") this.#addCode(line + ending);
      else if (line) this.#startParagraph(line);
      return;
    }
    let { depth, rest } = this.#matchContainers(line);
    const staysInside = depth === this.#containers.length;
    if (staysInside && this.#leaf?.kind === "code" && this.#continueCode(rest, ending)) return;
    if (staysInside && ending && this.#leaf?.kind === "paragraph" && this.#underline(rest.trim())) return;

    const followsText = this.#leaf?.kind === "paragraph";
    // Models indent freely within lists, so only at the top does an indent mean code.
    if (depth === 1 && !followsText && indentOf(rest) >= 4 && rest.trim()) {
      this.#closeTo(depth);
      this.#startCode({ indent: 4, blanks: 0 }, "");
      this.#continueCode(rest, ending);
      return;
    }
    for (; depth <= MAX_DEPTH; depth++) {
      const inside = this.#openContainer(rest, depth);
      if (inside === null) break;
      rest = inside;
    }
    this.#readLeaf(rest, depth);
  }

  // How many of the open containers the line stays in, and what is left of it without their marks.
  #matchContainers(line) {
    let [depth, rest] = [1, line];
    for (; depth < this.#containers.length; depth++) {
      const { isQuote, least, indent } = this.#containers[depth];
      if (isQuote ? !QUOTE.test(rest) : indentOf(rest) < least && rest.trim()) break;
      rest = isQuote ? rest.replace(QUOTE, "") : unindent(rest, indent);
    }
    return { depth, rest };
  }

  // Gives the rest of the line, or null if it starts neither a quote nor an item.
  #openContainer(line, depth) {
    if (QUOTE.test(line)) {
      this.#closeTo(depth);
      this.#containers = [...this.#containers, { node: this.#add(element("blockquote")), isQuote: true }];
      return line.replace(QUOTE, "");
    }
    const item = ITEM.exec(line);
    if (!item || RULE.test(line)) return null;
    const [prefix, space, label] = item;
    const marker = label.at(-1);
    const sibling = this.#containers[depth];
    this.#closeTo(depth);
    const newList = () => (label.length > 1 ? element("ol", { start: parseInt(label, 10) }) : element("ul"));
    const list = sibling?.marker === marker ? sibling.node.parentNode : this.#add(newList());
    // Two columns are enough to nest, even under "1. ", as models write it.
    const margin = indentOf(space);
    const indent = margin + Math.max(2, prefix.length - space.length);
    const node = this.#add(element("li"), list);
    this.#containers = [...this.#containers, { node, marker, least: margin + 2, indent }];
    const rest = line.slice(prefix.length);
    return rest.replace(/^\[([ xX])\] /, (_, state) => (state === " " ? "☐ " : "☑ "));
  }

  #readLeaf(line, depth) {
    const text = line.trim();
    const [heading, fence, isRule] = [HEADING.exec(text), FENCE.exec(text), RULE.test(text)];
    const isPlain = text && !heading && !fence && !isRule;
    const leaf = this.#leaf;
    if (isPlain && leaf?.kind === "paragraph" && leaf.text.length < PIECE_LENGTH) {
      this.#leaf = { ...leaf, text: `${leaf.text}\n${text}` };
      return;
    }
    if (isPlain && leaf?.kind === "table" && depth === this.#containers.length && text.includes("|")) {
      this.#add(tableRow("td", text, leaf.alignments), leaf.node);
      return;
    }
    this.#closeTo(depth);
    if (heading) {
      const title = text.slice(heading[1].length).replace(/ #+$/, "");
      this.#add(element(`h${heading[1].length}`, {}, ...inlineNodes(title.trim())));
    } else if (fence) {
      const [language] = (fence[2] ?? fence[4]).trim().split(/\s/, 1);
      this.#startCode({ fence: fence[1] ?? fence[3], indent: indentOf(line) }, language);
    } else if (isRule) {
      this.#add(element("hr"));
    } else if (text) {
      this.#startParagraph(text);
    }
  }

  // Turns the open paragraph into a heading, or its last line into the head of a table, if `line` says so.
  #underline(line) {
    const { node, text } = this.#leaf;
    const lastLine = text.lastIndexOf("\n") + 1;
    const alignments = alignmentsOf(line);
    if (UNDERLINE.test(line)) {
      node.replaceWith(element(line[0] === "=" ? "h1" : "h2", {}, ...inlineNodes(text)));
      this.#leaf = null;
      return true;
    }
    if (!alignments || cellsOf(text.slice(lastLine)).length !== alignments.length) return false;
    if (lastLine === 0) node.remove();
    this.#leaf = { ...this.#leaf, text: text.slice(0, lastLine).trimEnd() };
    this.#closeLeaf();
    const head = element("thead", {}, tableRow("th", text.slice(lastLine), alignments));
    const body = element("tbody");
    this.#add(element("div", { className: "table" }, element("table", {}, head, body)));
    this.#leaf = { kind: "table", node: body, alignments };
    return true;
  }

  #startParagraph(text) {
    this.#closeLeaf();
    this.#leaf = { kind: "paragraph", node: this.#add(element("p", { dir: "auto" })), text };
  }

  #drawParagraph() {
    if (this.#leaf?.kind !== "paragraph") return;
    const { node, text } = this.#leaf;
    if (this.#drawn.get(node) !== text) node.replaceChildren(...inlineNodes(text));
    this.#drawn.set(node, text);
  }

  #startCode(properties, language) {
    const node = element("code");
    const copy = copyButton("Copy code", () => node.textContent.replace(/\n$/, ""));
    const caption = element("figcaption", {}, element("span", {}, language || "text"), copy);
    this.#add(element("figure", {}, caption, element("pre", {}, node)));
    this.#leaf = { kind: "code", node, language, filled: PIECE_LENGTH, ...properties };
  }

  // False if the line is not part of the block.
  #continueCode(line, ending) {
    const { fence, indent, blanks } = this.#leaf;
    const text = line.trim();
    if (fence) {
      const closes = text.startsWith(fence) && !text.replaceAll(fence[0], "") && indentOf(line) < indent + 4;
      if (closes) this.#leaf = null;
      else this.#addCode(unindent(line, indent) + ending);
      return true;
    }
    // Blank lines belong to indented code only if more of it follows.
    if (text && indentOf(line) < indent) return false;
    if (text) this.#addCode("\n".repeat(blanks) + unindent(line, indent) + ending);
    this.#leaf = { ...this.#leaf, blanks: text ? 0 : blanks + 1 };
    return true;
  }

  #addCode(text) {
    const { node, language, filled } = this.#leaf;
    const { nodes, closer } = highlight(text, language, this.#leaf.closer);
    const isFull = filled >= PIECE_LENGTH;
    const piece = isFull ? this.#add(element("span"), node) : node.lastChild;
    for (const part of nodes) this.#add(part, piece);
    this.#leaf = { ...this.#leaf, closer, filled: (isFull ? 0 : filled) + text.length };
  }

  #closeLeaf() {
    this.#drawParagraph();
    this.#leaf = null;
  }

  #closeTo(depth) {
    this.#closeLeaf();
    this.#containers = this.#containers.slice(0, depth);
  }

  #add(node, parent = this.#containers.at(-1).node) {
    this.#trial?.added.push(node);
    return parent.appendChild(node);
  }
}
