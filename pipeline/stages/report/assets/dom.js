// Elements are built from text nodes and never from markup, so that users' text stays text.

const byId = (id) => document.getElementById(id);

/** `el("p.note", {title: "…"}, "text", child, [more])`. Keys such as `onclick` add listeners; `--x` sets a style. */
function el(selector, ...content) {
  const [name, ...classes] = selector.split(".");
  const [tag, id] = name.split("#");
  const isDrawn = ["svg", "g", "path", "rect", "text"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (id) element.id = id;
  if (classes.length) element.classList.add(...classes);
  if (content[0]?.constructor === Object) setAttributes(element, content.shift());
  return fill(element, content);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null) element.removeAttribute(name);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
}

/** Replace an element's content. Absent parts (null, undefined, false) are left out. */
function fill(element, ...content) {
  element.replaceChildren();
  for (const part of content.flat(Infinity))
    if (part !== null && part !== undefined && part !== false) element.append(part);
  return element;
}

function table(headings, rows) {
  const row = ([first, ...cells]) =>
    el(
      "tr",
      el("th", { scope: "row" }, first),
      cells.map((cell) => el("td", cell)),
    );
  const head = el(
    "thead",
    el(
      "tr",
      headings.map((heading) => el("th", { scope: "col" }, heading)),
    ),
  );
  return el("div.scrolls", { tabindex: 0 }, el("table", head, el("tbody", rows.map(row))));
}

function definitions(pairs) {
  return el(
    "dl",
    pairs.map(([term, value]) => el("div", el("dt", term), el("dd", value))),
  );
}

/** A closed section whose content is made when it first opens. */
function folded(summary, content) {
  const details = el("details", el("summary", summary));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

/** Buttons of which one is pressed. They stay in place, so that the keyboard's focus does. */
function toggleButtons(container, names, choose) {
  const buttons = names.map((name, index) => el("button", { onclick: () => choose(index) }, name));
  fill(container, buttons);
  return (chosen) => buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
}

/** For keys that work anywhere but in a box or a dialog. */
function onKey(act) {
  document.addEventListener("keydown", (event) => byId("dialog").open || event.target === byId("search") || act(event));
}

function download(name, content) {
  const link = el("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
