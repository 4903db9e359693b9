// Which nodes the picture has room for. However large the tree, it draws a screenful.

const ROWS_BETWEEN_GROUPS = 0.4;
const USUAL_ROW = 18;
const LEAST_ROWS = 46;
const NARROW_ROWS = 30;
const NARROW_WIDTH = 620;
const WIDE_WIDTH = 860;

/** Choose how many levels to show, and whether on both sides of the trunk. `offered` are the focus's children. */
function compose(focus, offered, width, height, urgency) {
  const [isNarrow, isWide] = [width < NARROW_WIDTH, width >= WIDE_WIDTH];
  const rows = isNarrow ? NARROW_ROWS : Math.max(LEAST_ROWS, height / USUAL_ROW);
  const mayDivide = isWide && offered.length > 3;
  const pruned = (depth, sides) => prune(focus, offered, { rows: sides * rows, depth }, urgency);
  const isAiry = (depth) => rowsOf(pruned(depth, 2)) <= (0.7 * height) / USUAL_ROW;

  // A second level that is slight, or of which only scraps would fit, is clutter, unless the reader is looking there.
  const second = offered.flatMap((node) => node.children);
  const fitting = new Set(everyBranch(pruned(2, mayDivide ? 2 : 1)).map((branch) => branch.node));
  const shareOf = (nodes) => sum(nodes.map((node) => node.branch));
  const isTelling =
    shareOf(second.filter((node) => fitting.has(node))) >= Math.max(0.7 * shareOf(second), 0.3 * shareOf(offered));
  const usualDepth = isWide && isAiry(3) ? 3 : isAiry(2) || (isTelling && !isNarrow) ? 2 : 1;
  const depth = usualDepth === 1 && !isNarrow && second.some(urgency) ? 2 : usualDepth;

  const isTwoSided = mayDivide && !isAiry(depth);
  const room = { rows: (isTwoSided ? 2 : 1) * rows, depth, usualDepth };
  return { trunk: prune(focus, offered, room, urgency), isTwoSided, isNarrow };
}

/** The branches below `focus` that fit in `rows` lines, largest first, after any that `urgency` puts ahead.
 * Past `usualDepth`, only urgent ones are taken.
 *
 * A branch is `{node, share, children}`. Siblings that did not fit become one branch, which lists them in `rest`.
 */
function prune(focus, offered, { rows, depth, usualDepth = depth }, urgency) {
  const childrenOf = (node) => (node === focus ? offered : node.children);
  const candidates = [];
  for (let level = 0, nodes = offered; level < depth; level++, nodes = nodes.flatMap(childrenOf)) {
    if (level >= usualDepth) nodes = nodes.filter(urgency);
    // Halving by level favours an overview, and keeps every parent ahead of its children.
    for (const node of nodes) candidates.push({ node, urgency: urgency(node), size: node.branch / 2 ** level });
  }
  candidates.sort((one, other) => other.urgency - one.urgency || other.size - one.size);

  const shownChildren = new Map([[focus, 0]]);
  let used = 1;
  for (const { node } of candidates) {
    const siblings = shownChildren.get(node.parent);
    const isLast = siblings === childrenOf(node.parent).length - 1; // it takes the row of "1 more"
    const cost = (isLast ? 0 : 1) + (siblings ? 0 : ROWS_BETWEEN_GROUPS + (isLast ? 1 : 0));
    if (siblings === undefined || used + cost > rows) continue;
    used += cost;
    shownChildren.set(node.parent, siblings + 1).set(node, 0);
  }

  const branchOf = (node) => {
    const all = shownChildren.get(node) ? childrenOf(node) : [];
    const rest = all.filter((child) => !shownChildren.has(child));
    const children = all.filter((child) => rest.length === 1 || shownChildren.has(child)).map(branchOf);
    if (rest.length > 1) children.push({ node, rest, share: sum(rest.map((child) => child.branch)), children: [] });
    return { node, share: node.branch, children };
  };
  const trunk = branchOf(focus);
  if (offered !== focus.children) trunk.share = sum(offered.map((child) => child.branch));
  return trunk;
}

const rowsOf = (branch) => (branch.children.length ? sum(branch.children.map(rowsOf)) + ROWS_BETWEEN_GROUPS : 1);
const depthOf = (branch) => Math.max(0, ...branch.children.map((child) => 1 + depthOf(child)));
const everyBranch = (branch) => [branch, ...branch.children.flatMap(everyBranch)];
