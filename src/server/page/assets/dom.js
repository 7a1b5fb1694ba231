// Building elements. Strings always become text nodes: nothing on this page parses HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Shows a symbol of index.html.
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export function button(label, onclick, className = "") {
  return element("button", { type: "button", className, onclick }, label);
}

export function iconButton(name, label, onclick) {
  const node = button(icon(name), onclick, "icon");
  node.title = label;
  node.setAttribute("aria-label", label);
  return node;
}

// Like replaceChildren, but the nodes that stay are left alone, with their focus and selection.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// For screen readers.
export function announce(text) {
  byId("announcer").replaceChildren(element("p", {}, text));
}

// Safari ends a composition before the key's event, which then has only the old code.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

// Grows a text area with its text, and submits its form on Enter. A touch keyboard has no Shift+Enter, so there
// Enter stays a new line.
export function makeMessageBox(area) {
  area.addEventListener("input", () => fitHeight(area));
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    area.form.requestSubmit();
  });
}

export function fitHeight(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight}px`;
}

// navigator.clipboard exists only on https and localhost.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const focused = document.activeElement;
    const area = element("textarea", { className: "unseen", value: text, readOnly: true });
    document.body.append(area);
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    focused?.focus({ preventScroll: true });
    return copied;
  }
}

export function copyButton(label, getText) {
  const node = iconButton("copy", label, async () => {
    const copied = await copy(getText());
    const show = (name) => node.querySelector("use").setAttribute("href", `#icon-${name}`);
    announce(copied ? "Copied" : "The browser refused to copy");
    show(copied ? "check" : "close");
    setTimeout(show, 1500, "copy");
  });
  return node;
}
