// Markdown within a block: code, emphasis and links. One pass, in time linear in the text.

import { element } from "./dom.js";

// Older openers are forgotten, which bounds both the search for one and the depth of the result.
const MAX_OPENERS = 32;
const PROTOCOLS = ["http:", "https:", "mailto:"];
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", "#39": "'", nbsp: "\u00a0" };
const MATH_ENDS = { "\\(": "\\)", "\\[": "\\]", $$: "$$" };

const TOKEN = new RegExp(
  [
    /(?<math>\\[([]|\$\$)/,
    /\\(?<escaped>[!-/:-@[-`{-~\n])/,
    /(?<ticks>`+)/,
    /(?<run>\*+|_+|~+)/,
    /(?<bracket>!?\[)/,
    /(?<closer>\])/,
    /(?<lineBreak><br ?\/?>)/,
    /<(?<angled>(?:https?:\/\/|mailto:)[^\s<>]+)>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()[\]`"*\u3000-\u303f\uff00-\uff1f]|\([^\s<>()]*\))+)/,
    /&(?<entity>amp|lt|gt|quot|apos|#39|nbsp);/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gi",
);
const DESTINATION = /\( ?(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))+))(?: "[^"]*"| '[^']*')? ?\)/y;

// Null unless the address is absolute, and of a kind that cannot run anything.
function link(address) {
  if (!URL.canParse(address)) return null;
  const { protocol, href } = new URL(address);
  if (!PROTOCOLS.includes(protocol)) return null;
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

// Whether a run of marks touches the text on its `inner` side, as CommonMark's "flanking". Chinese and Japanese have no
// spaces, so their characters count as a boundary.
function touches(inner, outer) {
  const isBoundary = /[\s\p{P}\p{S}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;
  return !/\s/.test(inner) && (!/[\p{P}\p{S}]/u.test(inner) || isBoundary.test(outer));
}

class InlineParser {
  #text;
  #at = 0;
  #nodes = []; // strings and elements
  #openers = []; // each has its marks, as a string, at `index` of #nodes
  #absent = new Set(); // closing marks that the rest of the text lacks

  constructor(text) {
    this.#text = text;
  }

  parse() {
    for (;;) {
      TOKEN.lastIndex = this.#at;
      const match = TOKEN.exec(this.#text);
      this.#nodes.push(this.#text.slice(this.#at, match?.index));
      if (!match) return this.#takeFrom(0);
      this.#at = TOKEN.lastIndex;
      const { math, escaped, ticks, run, bracket, closer, lineBreak, angled, bare, entity } = match.groups;
      if (math) this.#math(math);
      else if (ticks) this.#code(ticks);
      else if (run) this.#emphasis(run, match.index);
      else if (bracket) this.#open({ mark: "[" }, bracket);
      else if (closer) this.#closeBracket();
      else if (angled) this.#address(angled);
      else if (bare) this.#bareAddress(bare);
      else this.#nodes.push(lineBreak ? "\n" : (escaped ?? ENTITIES[entity.toLowerCase()]));
    }
  }

  // Removes the nodes from `index` on, and gives them with neighbouring strings joined.
  #takeFrom(index) {
    const joined = [];
    for (const node of this.#nodes.splice(index)) {
      if (typeof node === "string" && typeof joined.at(-1) === "string") joined[joined.length - 1] += node;
      else if (node) joined.push(node);
    }
    return joined;
  }

  // Moves past the closing marks, and gives the text before them, or null.
  #readUntil(marks) {
    if (this.#absent.has(marks)) return null;
    let end = this.#text.indexOf(marks, this.#at);
    while (end >= 0 && marks[0] === "`" && this.#text[end + marks.length] === "`") {
      while (this.#text[end] === "`") end++;
      end = this.#text.indexOf(marks, end);
    }
    if (end < 0) {
      this.#absent.add(marks);
      return null;
    }
    const inside = this.#text.slice(this.#at, end);
    this.#at = end + marks.length;
    return inside;
  }

  // TeX is not typeset, but it keeps its backslashes, stars and underscores.
  #math(start) {
    const inside = this.#readUntil(MATH_ENDS[start]);
    this.#nodes.push(inside === null ? start.replace("\\", "") : start + inside + MATH_ENDS[start]);
  }

  #code(ticks) {
    const inside = this.#readUntil(ticks);
    const isPadded = inside?.startsWith(" ") && inside.endsWith(" ") && inside.trim();
    this.#nodes.push(inside === null ? ticks : element("code", {}, isPadded ? inside.slice(1, -1) : inside));
  }

  #open(opener, marks) {
    this.#openers.push({ ...opener, index: this.#nodes.length });
    this.#nodes.push(marks);
    if (this.#openers.length > MAX_OPENERS) this.#openers.shift();
  }

  #emphasis(run, start) {
    const [mark, size] = [run[0], run.length];
    const [before, after] = [this.#text[start - 1] ?? " ", this.#text[this.#at] ?? " "];
    const isMarkup = mark === "~" ? size === 2 : size <= 3;
    const isInWord = (neighbour) => mark === "_" && /[\p{L}\p{N}]/u.test(neighbour);
    const opens = isMarkup && touches(after, before) && !isInWord(before);
    const closes = isMarkup && touches(before, after) && !isInWord(after);
    // In "*a**b**c*" the first "**" must not close the "*".
    const pairs = (opener) => opener.mark === mark && !((opens || opener.closes) && opener.size + size === 3);

    let left = size;
    while (closes && left > 0) {
      const found = this.#openers.findLastIndex(pairs);
      if (found < 0) break;
      const { index } = this.#openers[found];
      const used = Math.min(2, left, this.#nodes[index].length);
      const tag = mark === "~" ? "del" : used === 2 ? "strong" : "em";
      this.#nodes.push(element(tag, {}, ...this.#takeFrom(index + 1)));
      this.#nodes[index] = this.#nodes[index].slice(used);
      this.#openers.length = this.#nodes[index] ? found + 1 : found;
      left -= used;
    }
    if (opens && left > 0) this.#open({ mark, size, closes }, mark.repeat(left));
    else this.#nodes.push(mark.repeat(left));
  }

  // An image becomes a link too, since loading it would tell its host about the conversation.
  #closeBracket() {
    const found = this.#openers.findLastIndex((opener) => opener.mark === "[");
    DESTINATION.lastIndex = this.#at;
    const destination = found >= 0 && DESTINATION.exec(this.#text);
    const anchor = destination && link(destination[1] ?? destination[2]);
    if (!anchor) {
      if (found >= 0) this.#openers.splice(found, 1);
      this.#nodes.push("]");
      return;
    }
    const [{ index }] = this.#openers.splice(found);
    const label = this.#takeFrom(index + 1);
    anchor.append(...(label.length > 0 ? label : [anchor.href]));
    for (const inner of anchor.querySelectorAll("a")) inner.replaceWith(...inner.childNodes);
    this.#nodes[index] = anchor;
    this.#at = DESTINATION.lastIndex;
  }

  #address(address) {
    const anchor = link(address);
    anchor?.append(address);
    this.#nodes.push(anchor ?? address);
  }

  // The punctuation after an address belongs to the sentence.
  #bareAddress(text) {
    let end = text.length;
    while (".,:;!?'_~".includes(text[end - 1])) end--;
    this.#at -= text.length - end;
    this.#address(text.slice(0, end));
  }
}

// Gives strings and elements.
export const inlineNodes = (text) => new InlineParser(text).parse();
