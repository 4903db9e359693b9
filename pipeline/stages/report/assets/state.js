// What the reader is looking at. Every view redraws from this alone.

const report = JSON.parse(byId("data").textContent);
const trees = [];

const state = {
  tree: null,
  view: "picture",
  selected: null,
  focus: null, // the node that the picture is zoomed to
  rest: null, // if not null, the only children of the focus that the picture shows
  matches: null, // while searching: the matching nodes, best first, and the branches that hold them
  notice: null, // a sentence about what could not be done
};
const watchers = [];

function watch(keys, redraw) {
  watchers.push({ keys, redraw });
}

function update(changes) {
  const changed = Object.keys(changes).filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  for (const { keys, redraw } of watchers) if (keys.some((key) => changed.includes(key))) redraw(changed);
}

function zoomTo(node) {
  update({ selected: node, focus: node, rest: null, notice: null });
}

function zoomOut() {
  zoomTo(state.rest ? state.focus : (state.focus.parent ?? state.focus));
}

/** Select a node, and zoom to its parent unless the picture already shows it. */
function select(node) {
  update({ selected: node, notice: null, ...(!isPictured(node) && { focus: node.parent ?? node, rest: null }) });
}

function showTree(tree, node = tree.root, notice = null) {
  const focus = node.children.length ? node : (node.parent ?? node);
  update({ tree, selected: node, focus, rest: null, matches: matchesFor(tree), notice });
}
