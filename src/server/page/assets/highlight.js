// Colours for code, a line at a time. It knows comments, strings, numbers and common keywords, and no grammar.

import { element } from "./dom.js";

// A string that is never closed ends with its line, so no pattern reads a character twice.
const DOUBLE = /"(?:[^"\\\n]|\\.)*"?/;
const SINGLE = /(?<!\w\w\w)'(?:[^'\\\n]|\\.)*'?/;
const CHARACTER = /'(?:[^'\\\n]|\\.\w{0,8})'/;

// `opener` starts a comment or string that may span lines.
function syntax({ comment, opener, quoted, keywords, flags = "" }) {
  const parts = [
    `(?<opener>${opener.source})`,
    `(?<comment>${comment.source})`,
    `(?<string>${DOUBLE.source}|${quoted.source})`,
    `(?<keyword>\\b(?:${keywords.trim().replace(/\s+/g, "|")})\\b)`,
    /(?<number>\d\w*(?:\.\d\w*)?)|(?<name>\w+)/.source,
  ];
  return new RegExp(parts.join("|"), `g${flags}`);
}

const COMMON = "break case class continue do else false for if import in return true try while";
const CURLY = `${COMMON} async await catch const default enum extends finally interface let new null private protected
  public static switch this throw var void`;
const FAMILIES = {
  "c h cpp c++ cuda hip cs csharp java kotlin swift go rust rs zig": syntax({
    comment: /\/\/.*/,
    opener: /\/\*/,
    quoted: CHARACTER,
    keywords: `${CURLY} auto bool char constexpr defer define double float fn fun func impl include int long match mut
      namespace nil nullptr package pub self sizeof struct template trait typedef typename unsigned use using val`,
  }),
  "js jsx javascript ts tsx typescript json php": syntax({
    comment: /\/\/.*/,
    opener: /\/\*|`/,
    quoted: SINGLE,
    keywords: `${CURLY} export from function instanceof of type typeof undefined yield`,
  }),
  "py python rb ruby": syntax({
    comment: /#.*/,
    opener: /"""|'''/,
    quoted: SINGLE,
    keywords: `${COMMON} False None True and as assert async await def del elif except finally from is lambda nil not or
      pass raise with yield`,
  }),
  "sh bash zsh shell yaml yml toml": syntax({
    comment: /(?<!\S)#.*/,
    opener: /"""/,
    quoted: SINGLE,
    keywords: "case do done elif else esac export false fi for function if in local then true while",
  }),
  sql: syntax({
    comment: /--.*/,
    opener: /\/\*/,
    quoted: SINGLE,
    keywords: `and as by create delete desc distinct from group having in inner insert into is join left limit not null
      on or order select set table union update values where with`,
    flags: "i",
  }),
};
const SYNTAXES = new Map(
  Object.entries(FAMILIES).flatMap(([languages, pattern]) => languages.split(" ").map((name) => [name, pattern])),
);

// `closer` ends the comment or string that the last line left open, if any. Gives the nodes, and the next `closer`.
export function highlight(line, language, closer) {
  const pattern = SYNTAXES.get(language.toLowerCase());
  if (!pattern) return { nodes: [new Text(line)] };
  const nodes = [];
  let done = 0;
  const addUpTo = (end, className) => {
    const text = line.slice(done, end);
    if (text) nodes.push(className ? element("span", { className }, text) : new Text(text));
    done = end;
  };
  for (pattern.lastIndex = 0; ; ) {
    if (closer) {
      const end = line.indexOf(closer, pattern.lastIndex);
      addUpTo(end < 0 ? line.length : end + closer.length, closer === "*/" ? "comment" : "string");
      if (end < 0) return { nodes, closer };
      [pattern.lastIndex, closer] = [done, undefined];
    }
    const match = pattern.exec(line);
    if (!match) break;
    const kind = Object.keys(match.groups).find((group) => match.groups[group]);
    if (kind === "name" && line[pattern.lastIndex] !== "(") continue;
    addUpTo(match.index);
    if (kind === "opener") closer = match[0] === "/*" ? "*/" : match[0];
    else addUpTo(pattern.lastIndex, kind);
  }
  addUpTo(line.length);
  return { nodes };
}
