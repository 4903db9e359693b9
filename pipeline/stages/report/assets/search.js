// Search by word, term, title, label, name or id.

const searchBox = byId("search");
const results = byId("results");
const RESULTS_LISTED = 30;

let activeResult = 0;

/** A phrase in quotes is one term. */
function termsOf(query) {
  const found = simplified(query).matchAll(/"([^"]*)"?|(?<![^\s,])'([^']+)'(?![^\s,])|([^\s,"]+)/g);
  return [...found].map(([, double, single, bare]) => (double ?? single ?? bare).trim()).filter(Boolean);
}

/** Nodes that match every term. Whole words come first, then the starts of words, and last their insides. */
function findNodes(tree, terms) {
  const ranked = [];
  const patterns = terms.map(
    (term) => new RegExp(`(?<![\\p{L}\\p{N}])${term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{L}\\p{N}])`, "u"),
  );
  for (const node of tree.nodes) {
    if (!node.searched) {
      node.allWords = [...new Set([...node.terms, ...node.words, ...(node.distinct ?? []).map(([word]) => word)])];
      const captions = [node.title, node.label ?? ""].map(simplified);
      node.searched = {
        captions,
        description: simplified(node.description ?? ""),
        words: node.allWords.map(simplified),
      };
    }
    const cost = sum(terms.map((term, at) => costOfMatch(node, term, patterns[at])));
    if (cost < Infinity)
      ranked.push({ node, cost: node.searched.captions.includes(terms.join(" ")) ? -Infinity : cost });
  }
  const nodes = ranked
    .sort((one, other) => one.cost - other.cost || other.node.size - one.node.size)
    .map(({ node }) => node);
  return { terms, nodes, within: new Set(nodes.flatMap(lineage)) };
}

function costOfMatch({ id, searched: { captions, description, words } }, term, asWord) {
  const isWhole = (text) => text.includes(term) && asWord.test(text);
  if (term === `#${id}` || captions.some(isWhole)) return 0;
  const [whole, begun] = [words.findIndex(isWhole), words.findIndex((word) => word.startsWith(term))];
  if (whole >= 0 || isWhole(description)) return whole >= 0 ? 1 + whole : 50;
  if (captions.some((caption) => ` ${caption}`.includes(` ${term}`))) return 100;
  return begun >= 0 ? 101 + begun : captions.some((caption) => caption.includes(term)) ? 200 : Infinity;
}

function matchesFor(tree) {
  const terms = termsOf(searchBox.value);
  return terms.length ? findNodes(tree, terms) : null;
}

function search() {
  update({ matches: matchesFor(state.tree) });
  showResults(true);
}

function searchFor(word) {
  searchBox.value = word;
  searchBox.focus();
  search();
}

function drawResults() {
  const { nodes = [], terms = [] } = state.matches ?? {};
  const option = (node, index) => {
    const isHit = (_, rank) => terms.some((term) => node.searched.words[rank].startsWith(term));
    const hits = node.allWords.filter(isHit).slice(0, 3);
    return el(
      "div.result.tinted",
      { ...tint(node), id: `result-${index}`, role: "option", onclick: () => chooseResult(node) },
      el("bdi.caption", node.title),
      el("span.share", sizeText(node.size)),
      el(
        "span.context",
        hits.map((word) => [el("mark", word), " "]),
        node.level > 1 && ["in ", el("bdi", node.parent.title)],
      ),
    );
  };
  const unlisted = nodes.length - RESULTS_LISTED;
  fill(
    results,
    nodes.slice(0, RESULTS_LISTED).map(option),
    unlisted > 0 && el("p.quiet", `The outline lists ${whole(unlisted)} more.`),
  );
  fill(byId("found"), state.matches && (nodes.length ? counted(nodes.length, "topic") : "No topic"));
  activateResult(0);
}

function activateResult(index) {
  const options = [...results.querySelectorAll("[role=option]")];
  activeResult = clamp(index, 0, options.length - 1);
  options.forEach((option, at) => option.setAttribute("aria-selected", at === activeResult));
  setAttributes(searchBox, { "aria-activedescendant": options[activeResult]?.id });
  options[activeResult]?.scrollIntoView({ block: "nearest" });
}

function showResults(isWanted) {
  results.hidden = !(isWanted && state.matches?.nodes.length);
  searchBox.setAttribute("aria-expanded", !results.hidden);
}

function chooseResult(node) {
  select(node);
  showResults(false);
  if (state.view === "picture") focusPicture();
  else outline.focus();
}

function steerResults(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    const wasOpen = !results.hidden;
    showResults(true);
    activateResult(activeResult + (wasOpen ? step : 0));
  } else if (event.key === "Enter" && state.matches?.nodes.length) chooseResult(state.matches.nodes[activeResult]);
  else if (event.key === "Escape" && searchBox.value) searchFor("");
  else if (event.key === "Escape") zoomOut();
}

function startSearch() {
  setAttributes(searchBox, {
    oninput: search,
    onkeydown: steerResults,
    onclick: () => showResults(true),
    onblur: () => showResults(false),
  });
  results.addEventListener("mousedown", (event) => event.preventDefault()); // the box would lose focus, and the list close
  onKey((event) => {
    if (event.key === "Escape" && searchBox.value) {
      searchBox.value = "";
      update({ matches: null });
    }
    if (event.key !== "/") return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
  watch(["matches"], drawResults);
}
