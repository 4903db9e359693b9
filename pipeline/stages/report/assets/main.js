// The frame of the page, and its start.

const MODELS = {
  ntsntm: {
    title: "Found in the text",
    symbol: "nTSNTM",
    lead: "found from their words alone",
    caution:
      "Scores are a guide: read some topics and their documents too. By default nTSNTM trains on coherence and overlap, which flatters those scores.",
  },
  treelad: {
    title: "From the labels",
    symbol: "TREE-LAD",
    lead: "one for each label",
    caution:
      "Scores are a guide: read some topics and their documents too. TREE-LAD’s children inherit their parents’ words, so low uniqueness and high overlap are normal.",
  },
};
const HINTS = {
  picture:
    "Each branch is a topic, as thick as its share of the text. Click one to zoom in. Keys: arrows move, Enter zooms in, Esc zooms out, / searches.",
  outline:
    "Each line is a topic, with its branch’s share of the text. Keys: ↑ and ↓ move, → opens, ← closes, / searches.",
};

function showTree(tree, node = tree.root) {
  update({
    tree,
    selected: node,
    focus: node.children.length ? node : (node.parent ?? node),
    rest: null,
    matches: matchesFor(tree),
  });
}

function drawHeading() {
  const { tree } = state;
  const corpus = report.corpora[tree.corpus];
  const size = `${counted(tree.nodes.length, "topic")} on ${counted(tree.levels, "level")}`;
  fill(
    byId("lead"),
    `${size}${corpus ? ` in ${counted(corpus.documents, "document")}` : ""}, ${MODELS[tree.name].lead}.`,
  );
  const withCode = (note) => note.split("`").map((piece, index) => (index % 2 ? el("code", piece) : piece));
  fill(
    byId("missing"),
    [...report.missing, ...tree.missing].map((note) => el("p.notice", withCode(note))),
  );
}

function startSwitches() {
  const views = Object.keys(HINTS);
  const pressView = toggleButtons(byId("views"), ["Picture", "Outline"], (index) => update({ view: views[index] }));
  const names = trees.map(({ name }) => [MODELS[name].title, " ", el("small", MODELS[name].symbol)]);
  const pressModel = toggleButtons(byId("models"), names, (index) => showTree(trees[index]));
  watch(["tree", "view"], () => {
    pressModel(trees.indexOf(state.tree));
    pressView(views.indexOf(state.view));
    picture.hidden = byId("trail").hidden = state.view !== "picture";
    outline.hidden = byId("folding").hidden = state.view !== "outline";
    fill(byId("hint"), HINTS[state.view]);
  });
}

/** An address that ends in `#treelad/12` opens that topic. */
function followAddress() {
  const [name, id] = location.hash.slice(1).split("/");
  const tree = trees.find((one) => one.name === name);
  if (tree || !state.tree) showTree(tree ?? trees[0], tree?.nodeById.get(Number(id)));
}

startSwitches();
startPicture();
startOutline();
startSearch();
watch(["selected"], drawDetail);
for (const draw of [drawHeading, drawScores, drawTraining, drawCorpus]) watch(["tree"], draw);
drawSettings();
followAddress();
addEventListener("hashchange", followAddress);
watch(["selected"], () => {
  try {
    history.replaceState(null, "", `#${state.tree.name}/${state.selected.id}`);
  } catch {
    // A sandboxed frame, such as a notebook's, has no address to change.
  }
});
