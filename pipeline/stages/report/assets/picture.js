// The picture: branches as thick as their share, which move into place on each zoom.

const picture = byId("picture");
const MOVE_MILLISECONDS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 380;
const AROUND_THE_PICTURE = 190;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let marks = []; // for each branch: its shapes, its label, and the box where it now is
let moving = 0;
let drawnWidth = 0;

const markOf = (node) => marks.find(({ branch }) => branch.node === node && !branch.rest);
const isPictured = (node) => markOf(node) !== undefined;

function drawPicture() {
  drawnWidth = picture.clientWidth;
  if (!drawnWidth) return void (marks = []);
  const { focus, rest, selected, matches } = state;
  const wanted = new Set(lineage(selected));
  const urgency = (node) => (wanted.has(node) ? 2 : matches?.within.has(node) ? 1 : 0);
  const screenful = clamp(innerHeight - AROUND_THE_PICTURE, 480, 1100);
  const { trunk, isTwoSided, isNarrow } = compose(focus, rest ?? focus.children, drawnWidth, screenful, urgency);
  // A narrow picture is only as tall as its rows need under a finger, since the details come below it.
  const wantedHeight = isNarrow ? clamp(54 * rowsOf(trunk), 200, Math.max(screenful, 42 * rowsOf(trunk))) : screenful;
  const height = layOut({ trunk, isTwoSided, isNarrow }, drawnWidth, wantedHeight);

  const hadFocus = picture.contains(document.activeElement);
  marks = everyBranch(trunk).map((branch) => markFor(branch, branch === trunk));
  picture.style.height = `${height}px`;
  picture.classList.toggle("narrow", isNarrow);
  const layers = ["ribbon", "body"].map((layer) =>
    el(
      "g",
      marks.map((mark) => mark[layer]),
    ),
  );
  fill(
    picture,
    el("svg", { width: drawnWidth, height, "aria-hidden": true }, layers),
    marks.map((mark) => mark.label),
  );
  showSelection();
  if (hadFocus) picture.querySelector("[tabindex='0']").focus({ preventScroll: true });
  move(performance.now(), 0);
}

function markFor(branch, isTrunk) {
  const { node, rest } = branch;
  // A new branch grows out of the nearest ancestor that was already there.
  const before = lineage(node).map(markOf).findLast(Boolean);
  const ribbon = el("path.ribbon.tinted", tint(node));
  const body = el(`rect.tinted.${isTrunk ? "trunk" : branch.children.length ? "limb" : "tip"}`, {
    ...tint(node),
    rx: isTrunk ? 8 : 2,
  });
  const mark = { branch, ribbon, body, label: labelFor(branch, isTrunk), origin: before?.box ?? branch.box };
  const holdsMatch = (rest ?? [node]).some((one) => state.matches?.within.has(one));
  for (const part of [ribbon, body, mark.label]) {
    part.classList.toggle("faint", Boolean(state.matches) && !holdsMatch && !isTrunk);
    part.classList.toggle("rest", Boolean(rest));
    part.classList.toggle("new", marks.length > 0 && (rest !== undefined || before?.branch.node !== node));
    setAttributes(part, {
      onclick: () => activate(branch, isTrunk),
      onpointerenter: () => light(mark),
      onpointerleave: () => light(null),
    });
  }
  return mark;
}

function activate({ node, rest }, isTrunk) {
  if (rest) update({ selected: node, focus: node, rest: node === state.focus ? rest : null });
  else if (isTrunk && state.selected === node) zoomOut();
  else if (!isTrunk && node.children.length) zoomTo(node);
  else select(node);
}

function move(started, elapsed) {
  cancelAnimationFrame(moving);
  const isStill = marks.every((mark) => mark.origin === mark.branch.box);
  const eased = isStill || elapsed >= MOVE_MILLISECONDS ? 1 : 1 - (1 - elapsed / MOVE_MILLISECONDS) ** 3;
  for (const mark of marks) {
    const between = ([key, target]) => [key, mark.origin[key] + (target - mark.origin[key]) * eased];
    const box = (mark.box = Object.fromEntries(Object.entries(mark.branch.box).map(between)));
    if (mark !== marks[0]) mark.ribbon.setAttribute("d", ribbonPath(box) + twigsPath(mark.branch, box));
    const [x, y] = [Math.min(box.start, box.end), box.y - box.thickness / 2];
    setAttributes(mark.body, { x, y, width: Math.abs(box.end - box.start), height: box.thickness });
    placeLabel(mark.label, mark.branch, box);
  }
  picture.setAttribute("aria-busy", eased < 1);
  if (eased < 1) moving = requestAnimationFrame(() => move(started, performance.now() - started));
}

/** Strengthen the ribbons that lead to a mark and those that leave it; or, with none, those to the selection. */
function light(mark) {
  const path = new Set(lineage(mark?.branch.node ?? state.selected));
  const below = new Set(mark && mark !== marks[0] ? everyBranch(mark.branch) : []);
  for (const { branch, ribbon } of marks)
    ribbon.classList.toggle("lit", below.has(branch) || (path.has(branch.node) && !branch.rest));
}

function showSelection() {
  const current = markOf(state.selected);
  for (const mark of marks) {
    setAttributes(mark.label, {
      "aria-current": mark === current || null,
      tabindex: mark === (current ?? marks[0]) ? 0 : -1,
    });
  }
  light(null);
}

/** Up and down keep to a column; left and right go to the parent or the nearest child. */
function steer(event) {
  if (event.key === "Escape" || event.key === "Backspace") return zoomOut();
  const from = marks.find((mark) => mark.label === event.target);
  if (!from || !(event.key in ARROWS) || event.altKey) return;
  event.preventDefault();
  const [right, down] = ARROWS[event.key];
  const {
    children,
    box: { start, y },
  } = from.branch;
  const isKin = (branch) => branch.children.includes(from.branch) || children.includes(branch);
  const isAhead = ({ branch, branch: { box } }) =>
    right ? isKin(branch) && right * (box.start - start) > 0 : box.start === start && down * (box.y - y) > 0;
  const distance = (mark) => Math.abs(mark.branch.box.y - y);
  const [next] = marks.filter(isAhead).sort((one, other) => distance(one) - distance(other));
  if (next && !next.branch.rest) select(next.branch.node);
  next?.label.focus();
}

function drawTrail() {
  const hadFocus = byId("trail").contains(document.activeElement);
  const steps = lineage(state.focus).map((node) =>
    el("button.link", { onclick: () => zoomTo(node), dir: "auto" }, node.title),
  );
  if (state.rest) steps.push(el("span", `${state.rest.length} smaller topics`));
  fill(byId("trail"), steps.length > 1 && [el("button.out", { onclick: zoomOut }, "Zoom out"), steps]);
  if (hadFocus) picture.querySelector("[tabindex='0']")?.focus({ preventScroll: true });
}

function startPicture() {
  picture.addEventListener("keydown", steer);
  new ResizeObserver(() => requestAnimationFrame(() => picture.clientWidth !== drawnWidth && drawPicture())).observe(
    picture,
  );
  watch(["tree"], () => (marks = []));
  watch(["focus", "rest", "matches", "view", "selected"], (changed) => {
    if (changed.join() === "selected" && isPictured(state.selected)) showSelection();
    else drawPicture();
  });
  watch(["focus", "rest"], drawTrail);
}
