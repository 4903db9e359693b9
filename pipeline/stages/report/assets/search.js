// Search by word, label, name or id.

const searchBox = byId("search");
const results = byId("results");
const RESULTS_LISTED = 30;

let activeResult = 0;

/** Nodes that match every term: anywhere in a name or label, or at the start of a word. Earlier words count for more. */
function findNodes(tree, terms) {
  const ranked = [];
  for (const node of tree.nodes) {
    if (!node.searched) {
      node.allWords = [...new Set([...node.words, ...(node.distinct ?? []).map(([word]) => word)])];
      node.searched = {
        caption: simplified(`${node.name ?? ""}\n${node.label ?? ""}`),
        words: node.allWords.map(simplified),
      };
    }
    const cost = sum(terms.map((term) => costOfMatch(node, term)));
    if (cost < Infinity) ranked.push({ node, cost });
  }
  const nodes = ranked
    .sort((one, other) => one.cost - other.cost || other.node.branch - one.node.branch)
    .map(({ node }) => node);
  return { terms, nodes, within: new Set(nodes.flatMap(lineage)) };
}

function costOfMatch({ id, searched: { caption, words } }, term) {
  if (term === `#${id}` || caption.split("\n").includes(term)) return -2;
  if (caption.includes(term)) return -1;
  const exact = words.indexOf(term);
  const begun = words.findIndex((word) => word.startsWith(term));
  return exact >= 0 ? exact : begun >= 0 ? begun + 5 : Infinity;
}

function matchesFor(tree) {
  const terms = simplified(searchBox.value)
    .split(/[\s,]+/)
    .filter(Boolean);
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
      el("span.share", percent(node.branch)),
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
}

function steerResults(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    const wasOpen = !results.hidden;
    showResults(true);
    activateResult(activeResult + (wasOpen ? step : 0));
  } else if (event.key === "Enter" && state.matches?.nodes.length) chooseResult(state.matches.nodes[activeResult]);
  else if (event.key === "Escape") searchFor("");
}

function startSearch() {
  setAttributes(searchBox, {
    oninput: search,
    onkeydown: steerResults,
    onclick: () => showResults(true),
    onblur: () => showResults(false),
  });
  results.addEventListener("mousedown", (event) => event.preventDefault()); // the box would lose focus, and the list close
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
  watch(["matches"], drawResults);
}
