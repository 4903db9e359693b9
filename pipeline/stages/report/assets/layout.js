// Where the picture's branches go: the focus is the trunk, and its children leave it, each as thick as it is large.

const ROW_RANGE = { tightest: 22, loosest: 76, narrow: 46 };
const ROOMY_ROW = 36;
const NARROW_WIDTH = 620;
const TWO_SIDED_WIDTH = 860;
const MOST_ROWS = 40;
const TIP_WIDTH = 5;
const LEAST_THICKNESS = 1.5;
const MARGIN = 6;

/** A branch is `{node, size}`. The smallest of many become one, which lists them in `rest`, unless they are urgent. */
function branchesFor(focus, offered, rows, urgency) {
  const ranked = [...offered].sort((one, other) => urgency(other) - urgency(one));
  const shown = new Set(offered.length > rows ? ranked.slice(0, rows - 1) : offered);
  const rest = offered.filter((node) => !shown.has(node));
  const branches = offered.filter((node) => shown.has(node)).map((node) => ({ node, size: node.size }));
  return rest.length ? [...branches, { node: focus, rest, size: sum(rest.map((node) => node.size)) }] : branches;
}

/** The trunk and the branches, each with a `box`, and the height, which exceeds the one wanted if the rows need it. */
function layOut(focus, offered, { width, height, urgency = () => 0, mayDivide = true, rows = MOST_ROWS }) {
  const isNarrow = width < NARROW_WIDTH;
  const isTwoSided = mayDivide && width >= TWO_SIDED_WIDTH && offered.length * ROW_RANGE.tightest > height;
  const branches = branchesFor(
    focus,
    offered,
    isTwoSided ? Math.max(rows, 2 * Math.floor(height / ROW_RANGE.tightest)) : rows,
    urgency,
  );
  const half = Math.ceil(branches.length / (isTwoSided ? 2 : 1));
  const sides = isTwoSided ? [branches.slice(0, half), branches.slice(half)] : [branches];
  const row = isNarrow ? ROW_RANGE.narrow : clamp((height - 2 * MARGIN) / half, ROW_RANGE.tightest, ROW_RANGE.loosest);
  height = Math.max(isNarrow ? 120 : height, half * row + 2 * MARGIN);

  const loads = sides.map((side) => sum(side.map((branch) => branch.size)));
  const largest = Math.max(0, ...branches.map((branch) => branch.size));
  const scale = Math.min((0.6 * height) / Math.max(...loads), (row - 5) / largest);
  const thicknessOf = (branch) => Math.max(LEAST_THICKNESS, branch.size * scale || 0);
  const trunkWidth = isNarrow ? 10 : isTwoSided ? 16 : clamp(0.14 * width, 120, 170);
  const reach = isNarrow ? 34 : isTwoSided ? 44 : clamp(0.15 * width, 80, 200);
  const left = isTwoSided ? (width - trunkWidth) / 2 : 0;
  const flows = sides.map((side) => sum(side.map(thicknessOf)));
  const middle = { y: height / 2, fromY: height / 2, parentY: height / 2 };
  const trunk = { node: focus, size: focus.size, isTrunk: true };
  trunk.box = {
    ...middle,
    start: left,
    end: left + trunkWidth,
    fromX: left,
    thickness: Math.max(isNarrow ? 40 : 170, ...flows),
  };

  sides.forEach((side, index) => {
    const [fromX, direction, edge] = index ? [left, -1, 0] : [left + trunkWidth, 1, width];
    let [top, fromY] = [(height - side.length * row) / 2, (height - flows[index]) / 2];
    for (const branch of side) {
      const [start, thickness] = [fromX + direction * reach, thicknessOf(branch)];
      branch.box = {
        ...middle,
        start,
        end: start + direction * TIP_WIDTH,
        y: top + row / 2,
        thickness,
        fromX,
        fromY: fromY + thickness / 2,
      };
      Object.assign(branch, { room: row, direction, edge, isRoomy: !isNarrow && row >= ROOMY_ROW });
      [top, fromY] = [top + row, fromY + thickness];
    }
  });
  return { branches: [trunk, ...branches], height, isNarrow, isTwoSided };
}

/** From the trunk's side to the start of a branch, as an SVG path. */
function ribbonPath({ fromX, fromY, parentY, start, y, thickness }) {
  // Edges further from the trunk's middle bend sooner, so steep ribbons stay thick and neighbours never cross.
  const bend = (edgeY) => fromX + (start - fromX) * (0.58 - 0.25 * Math.tanh(Math.abs(edgeY - parentY) / 130));
  const [top, bottom] = [-1, 1].map((side) => ({
    from: fromY + (side * thickness) / 2,
    to: y + (side * thickness) / 2,
  }));
  const [upper, lower] = [bend(top.from), bend(bottom.from)];
  return `M${fromX},${top.from}C${upper},${top.from} ${upper},${top.to} ${start},${top.to}
    V${bottom.to}C${lower},${bottom.to} ${lower},${bottom.from} ${fromX},${bottom.from}Z`;
}
