// The reader's edits: the buttons and dialogs that make them, and the bar that lists, undoes and saves them.

const dialog = byId("dialog");
const CHOICES_LISTED = 50;
const REPAIRS = [
  { title: "Rename", key: "r", start: askName },
  {
    title: "Merge",
    key: "m",
    start: (node) => askTarget(node, "Merge it into", (to) => ({ merge: [to.id, node.id] })),
  },
  {
    title: "Move",
    key: "v",
    start: (node) => askTarget(node, "Move it under", (to) => ({ move: node.id, to: to.id })),
  },
  { title: "Split", key: "s", start: askSplit },
  { title: "Drop", key: "d", start: (node) => addEdit({ drop: node.id }) },
];

let areEditsKept = true;

const storageKey = (model) => `topictree-edits-${model.id}`;

/** Those that the browser has kept, without any that the run has taken in since. */
function keptEdits(model) {
  try {
    const { after, edits } = JSON.parse(localStorage.getItem(storageKey(model)));
    const gist = (edit) => JSON.stringify([actionOf(edit), edit[actionOf(edit)], edit.to, edit.into, edit.text]);
    const applied = new Set(model.edits.slice(after).map(gist));
    return edits.filter((edit) => !applied.has(gist(edit)));
  } catch {
    return [];
  }
}

function setEdits(edits, selectedId) {
  const { tree: old, focus, selected } = state;
  const tree = (trees[trees.indexOf(old)] = growTree(old.model, edits));
  try {
    localStorage.setItem(storageKey(tree), JSON.stringify({ after: tree.edits.length, edits: tree.pending }));
  } catch {
    areEditsKept = false;
  }
  const survivor = (node) =>
    lineage(node)
      .map(({ id }) => tree.nodeById.get(id))
      .findLast(Boolean);
  const chosen = tree.nodeById.get(selectedId) ?? survivor(selected);
  const stays = [chosen, chosen.parent].includes(survivor(focus)) && survivor(focus).children.length;
  update({
    tree,
    selected: chosen,
    focus: stays ? survivor(focus) : (chosen.parent ?? chosen),
    rest: null,
    matches: matchesFor(tree),
    notice: null,
  });
}

function addEdit(edit) {
  const { tree } = state;
  const obstacle = obstacleTo(edit, tree);
  if (obstacle) return update({ notice: obstacle });
  const titles = (ids) =>
    [ids]
      .flat()
      .map((id) => tree.nodeById.get(id).title)
      .join("; ");
  const about = titles(edit[actionOf(edit)]) + ("to" in edit ? ` → ${titles(edit.to)}` : "");
  setEdits([...tree.pending, { ...edit, about }], [edit[actionOf(edit)]].flat()[0]);
}

function undoEdit() {
  const last = state.tree.pending.at(-1);
  if (last) setEdits(state.tree.pending.slice(0, -1), [last[actionOf(last)]].flat().at(-1));
}

function ask(node, question, fields, accept) {
  const submit = (event) => {
    event.preventDefault();
    dialog.close();
    accept();
  };
  const buttons = el(
    "p.buttons",
    el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
    el("button.main", "OK"),
  );
  fill(
    dialog,
    el(
      "form",
      { onsubmit: submit },
      el("h2#question", el("bdi", node.title)),
      el("label", question, fields[0]),
      fields.slice(1),
      buttons,
    ),
  );
  dialog.showModal();
}

function askName(node) {
  const box = el("input", { value: node.name ?? node.title, maxlength: 1000, dir: "auto" });
  ask(node, "Its name. Leave it empty to go back to the title.", [box], () => {
    const text = box.value.trim().toWellFormed();
    if (text !== (node.name ?? "")) addEdit({ name: node.id, ...(text && { text }) });
  });
  box.select();
}

function askSplit(node) {
  const box = el("input", { type: "number", min: 2, max: 100 });
  const question =
    "Into how many? Leave it empty to let the documents decide. The new topics appear once you apply the edits.";
  ask(node, question, [box], () => addEdit({ split: node.id, ...(box.value && { into: Number(box.value) }) }));
}

function askTarget(node, question, editFor) {
  const { tree } = state;
  const list = el("select", {
    size: 9,
    required: "",
    "aria-label": "Topics",
    ondblclick: () => list.form.requestSubmit(),
  });
  const offer = () => {
    const terms = termsOf(box.value);
    const nearFirst = [...(node.parent?.children ?? []), ...tree.nodes];
    const nodes = [...new Set(terms.length ? findNodes(tree, terms).nodes : nearFirst)].filter(
      (to) => !obstacleTo(editFor(to), tree),
    );
    const option = (to) =>
      el(
        "option",
        { value: to.id },
        `${to.title} (${sizeText(to.size)})${to.level > 1 ? `, in ${to.parent.title}` : ""}`,
      );
    fill(list, nodes.slice(0, CHOICES_LISTED).map(option)).selectedIndex = 0;
  };
  const steer = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) list.selectedIndex = clamp(list.selectedIndex + step, 0, list.length - 1);
  };
  const box = el("input", { type: "search", placeholder: "Search topics", oninput: offer, onkeydown: steer });
  offer();
  ask(node, question, [box, list], () => addEdit(editFor(tree.nodeById.get(Number(list.value)))));
}

function repairButtons(node) {
  const button = ({ title, key, start }) =>
    el("button", { onclick: () => start(node), "aria-keyshortcuts": key, title: `Key: ${key}` }, title);
  return el(
    "p.buttons",
    { role: "group", "aria-label": "Repair" },
    REPAIRS.slice(0, node.parent ? undefined : 1).map(button),
  );
}

function drawEdits() {
  const { tree } = state;
  const [count, bar] = [tree.pending.length, byId("edits")];
  const hadFocus = bar.contains(document.activeElement);
  const described = (edit) => `${actionOf(edit)} ${edit.about}${edit.text ? ` as ${edit.text}` : ""}`;
  const save = () => download("edits.yaml", new Blob([editsFile(tree)], { type: "application/yaml" }));
  bar.hidden = !count;
  if (!count) return;
  fill(
    bar,
    el(
      "p.last",
      { title: tree.pending.map(described).join("\n") },
      el("b", `${counted(count, "edit")} to apply.`),
      " Last: ",
      el("bdi", described(tree.pending.at(-1))),
    ),
    el(
      "p.buttons",
      el("button", { onclick: undoEdit, "aria-keyshortcuts": "Control+Z" }, "Undo"),
      el("button.main", { onclick: save }, "Save edits.yaml"),
    ),
    el(
      "p.quiet",
      "Save the file, then run ",
      el("code", applyCommand(tree)),
      ".",
      tree.isEstimate && " Counts with ≈ are estimates until then.",
    ),
  );
  if (hadFocus) bar.querySelector("button").focus();
}

function startRepairs() {
  onKey((event) => {
    const repair = REPAIRS.find(({ key }) => key === ({ F2: "r", Delete: "d" }[event.key] ?? event.key));
    if ((event.ctrlKey || event.metaKey) && event.key === "z") undoEdit();
    else if (
      repair &&
      !event.ctrlKey &&
      !event.metaKey &&
      !event.altKey &&
      (state.selected.parent || repair.key === "r")
    )
      repair.start(state.selected);
    else return;
    event.preventDefault();
  });
  addEventListener(
    "beforeunload",
    (event) => !areEditsKept && trees.some((tree) => tree.pending.length) && event.preventDefault(),
  );
  addEventListener("storage", (event) => event.key === storageKey(state.tree) && setEdits(keptEdits(state.tree.model))); // from another tab
  watch(["tree"], drawEdits);
}
