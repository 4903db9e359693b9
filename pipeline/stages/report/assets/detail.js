// The panel about the selected node.

const detail = byId("detail");

function drawDetail() {
  const { selected: node, tree } = state;
  const hadFocus = detail.contains(document.activeElement);
  const above = lineage(node.parent).map((one) =>
    el("button.link", { onclick: () => select(one), dir: "auto" }, one.title),
  );
  const content = [
    el(
      "div.top",
      el("p.above", above, el("span", `Topic ${node.id}`)),
      el("h2", { dir: "auto" }, node.title),
      alias(node),
      facts(node),
    ),
    wordSection(node),
    tree.fields.map((field) => fieldSection(field, node)),
    documentSection(node),
  ];
  fill(detail, el("div.tinted", tint(node), content));
  detail.scrollTop = 0;
  setAttributes(byId("peek"), { ...tint(node), hidden: node.parent ? null : "" });
  fill(byId("peek"), el("bdi", node.title), el("span", "Details ↓"));
  if (hadFocus) detail.focus({ preventScroll: true });
}

const alias = (node) => node.name !== null && node.label !== null && el("p.quiet", "Label: ", el("bdi", node.label));

function facts(node) {
  const fact = (value, meaning, title) => el("div", { title }, el("b", value), el("span", meaning));
  const scored = state.tree.nodes.filter((other) => isNumber(other.npmi));
  const beaten = scored.filter((other) => other.npmi < node.npmi).length / Math.max(scored.length - 1, 1);
  const coherence = `NPMI: how often its top words meet in documents. Higher than ${percent(beaten)} of this tree’s other topics.`;
  return el(
    "div.facts",
    fact(percent(node.branch), "of all text", "This topic and all below it, as a share of the words in the corpus."),
    node.descendants > 0 &&
      fact(percent(node.share), `without the ${whole(node.descendants)} below`, "What this topic explains itself."),
    isNumber(node.npmi) &&
      fact(
        node.npmi.toFixed(2),
        `coherence, ${["low", "middling", "high"][Math.min(2, Math.floor(3 * beaten))]} for this tree`,
        coherence,
      ),
  );
}

function wordSection(node) {
  const word = (text) =>
    el("button.word", { onclick: () => searchFor(text), title: `Search for ${text}`, dir: "auto" }, text);
  const column = (name, heading, meaning, rows) =>
    el(`div.${name}`, el("h3", heading), el("p.quiet", meaning), barList(rows));
  const likeliest = node.weights.map((weight, rank) => ({
    label: word(node.words[rank]),
    value: weight,
    text: `${(100 * weight).toPrecision(weight < 0.995 ? 2 : 3)}%`,
  }));
  const distinct = (node.distinct ?? []).map(([text, ratio]) => ({
    label: word(text),
    value: Math.log(ratio),
    text: `×${ratio.toLocaleString("en-US")}`,
  }));
  return el(
    "section.words",
    column("likeliest", "Likeliest words", "Share of its own text", likeliest),
    distinct.length > 0 && column("distinct", "Most distinct", "Against its parent", distinct),
  );
}

function documentSection(node) {
  if (!node.typical?.length) return null;
  const own = new Set(node.words.map(simplified));
  const marked = (text) =>
    text.split(/([\p{L}\p{M}\p{N}_]+)/u).map((piece) => (own.has(simplified(piece)) ? el("mark", piece) : piece));
  const item = ([number, weight]) => {
    const [id, excerpt] = state.tree.documents[number];
    const source = el("p.source", el("bdi", id), el("span", `${percent(weight)} this topic`));
    return el("li", excerpt !== "" && el("blockquote", { dir: "auto" }, marked(excerpt)), source);
  };
  return el("section.typical", el("h3", "Typical documents"), el("ol", node.typical.map(item)));
}
