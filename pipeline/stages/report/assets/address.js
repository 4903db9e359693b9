// The address, such as `#treelad/12`, always names the model and the selected topic, so Back and reloading work.

let isStepping = false; // arrow keys pass many topics, which are not each worth a step in the history

function followAddress() {
  const [name, id] = location.hash.slice(1).split("/");
  const tree = trees.find((one) => one.name === name);
  const node = /^\d+$/.test(id) ? tree?.nodeById.get(Number(id)) : undefined;
  const section = name && document.querySelector(`main section[id="${CSS.escape(name)}"]`);
  isStepping = true;
  if (tree)
    showTree(
      tree,
      node,
      id && !node ? `This tree has no topic ${id}. An edit or another training may have removed it.` : null,
    );
  else if (!section || !state.tree)
    showTree(state.tree ?? trees[0], undefined, name && !section ? `This report has no tree called ${name}.` : null);
  writeAddress();
  isStepping = false;
  if (section) section.scrollIntoView();
}

function writeAddress(changed = []) {
  const address = `#${state.tree.name}/${state.selected.id}`;
  const isEdit = changed.includes("tree") && location.hash.startsWith(`#${state.tree.name}/`);
  try {
    if (address !== location.hash) history[isStepping || isEdit ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A sandboxed frame, such as a notebook's, has no address to change.
  }
}

function stepTo(node) {
  isStepping = true;
  select(node);
  isStepping = false;
}

function startAddress() {
  for (const link of document.querySelectorAll("a[href^='#']"))
    link.addEventListener("click", (event) => {
      event.preventDefault();
      byId(link.hash.slice(1)).scrollIntoView();
      byId(link.hash.slice(1)).focus({ preventScroll: true });
    });
  followAddress();
  addEventListener("hashchange", followAddress);
  watch(["selected"], writeAddress);
}
