// Where each branch goes. Its thickness is proportional to its share, and every tip has a row for its words.

const TIGHTEST_ROW = 16;
const LOOSEST_ROW = 84;
const TIP_WIDTH = 5;
const TWIG_LENGTH = 30;
const SPACE_FOR_TWIGS = 250;
const LEAST_THICKNESS = 1.5;
const LEAST_LIMB_ROOM = 38;
const LEAST_TRUNK = 130;
const MARGIN = 12;
const ROWS_FOR_ALL_SHARES = 10;

/** Give a pruned tree's branches each a `box`. Returns the height, which exceeds the one wanted if the rows need it. */
function layOut({ trunk, isTwoSided, isNarrow }, width, wantedHeight) {
  const sides = isTwoSided ? halves(trunk.children) : [trunk.children];
  const heaviest = Math.max(
    trunk.share / sides.length,
    ...sides.map((side) => sum(side.map((branch) => branch.share))),
  );
  const needed = (scale, row) => 2 * MARGIN + Math.max(...sides.map((side) => heightOf(side, scale, row)));
  const leastHeight = Math.max(wantedHeight, needed(0, TIGHTEST_ROW));
  const fullScale = (0.5 * leastHeight) / (heaviest || 1);
  const scale = largest(0.75 * fullScale, fullScale, (scale) => needed(scale, TIGHTEST_ROW) <= leastHeight);
  const height = Math.max(leastHeight, needed(scale, TIGHTEST_ROW));

  const { trunkWidth, columns } = columnsFor(width, sides.length, depthOf(trunk), isNarrow);
  const left = isTwoSided ? (width - trunkWidth) / 2 : 0;
  const thickness = Math.max(LEAST_TRUNK, heaviest * scale);
  trunk.box = {
    start: left,
    end: left + trunkWidth,
    y: height / 2,
    thickness,
    fromX: left,
    fromY: height / 2,
    parentY: height / 2,
  };
  sides.forEach((side, index) => {
    const row = largest(TIGHTEST_ROW, LOOSEST_ROW, (row) => heightOf(side, scale, row) + 2 * MARGIN <= height);
    const [origin, direction] = index ? [trunk.box.start, -1] : [trunk.box.end, 1];
    const frame = {
      scale,
      row,
      columns,
      direction,
      x: (offset) => origin + direction * offset,
      edge: index ? 0 : width,
    };
    stack(side, (height - heightOf(side, scale, row)) / 2, 0, frame);
    connect(side, origin, trunk.box.y);
  });
  return height;
}

/** Two sides of about equal height. */
function halves(branches) {
  const sides = [[], []];
  const total = sum(branches.map((branch) => branch.share)) || 1;
  const load = (side) => sum(side.map((branch) => rowsOf(branch) + (ROWS_FOR_ALL_SHARES * branch.share) / total));
  for (const branch of branches) sides[load(sides[0]) <= load(sides[1]) ? 0 : 1].push(branch);
  return sides;
}

/** For each level, where its limbs start and end, measured from the trunk. */
function columnsFor(width, sideCount, depth, isNarrow) {
  const trunkWidth = isNarrow ? 14 : clamp((sideCount === 2 ? 0.105 : 0.14) * width, 110, 160);
  const reach = (width - trunkWidth) / sideCount;
  const branching =
    reach * (sideCount === 2 ? (depth > 1 ? 0.57 : 0.24) : [0, isNarrow ? 0.16 : 0.24, 0.52, 0.66][depth]);
  const limb = depth > 1 ? (0.48 * branching) / (depth - 1) : 0;
  const curves = branching - limb * (depth - 1);
  const columns = [];
  for (let level = 0, start = 0; level < depth; level++, start += limb) {
    start += (curves * (level ? 1 : 1.6)) / (depth + 0.6); // the first curves climb furthest
    columns.push({ start, end: start + limb });
  }
  return { trunkWidth, columns };
}

function heightOf(branches, scale, row) {
  return sum(
    branches.map((branch) => {
      const own = Math.max(row, branch.share * scale + row / 5);
      if (!branch.children.length) return own;
      return Math.max(own, LEAST_LIMB_ROOM, heightOf(branch.children, scale, row)) + ROWS_BETWEEN_GROUPS * row;
    }),
  );
}

function stack(branches, top, level, frame) {
  const { scale, row, columns, x } = frame;
  const hidesChildren = branches.some(
    (branch) => !branch.rest && !branch.children.length && branch.node.children.length,
  );
  for (const branch of branches) {
    const room = heightOf([branch], scale, row);
    const { start, end } = columns[level];
    const thickness = Math.max(LEAST_THICKNESS, branch.share * scale);
    branch.box = {
      start: x(start),
      end: x(branch.children.length ? end : start + TIP_WIDTH),
      y: top + room / 2,
      thickness,
    };
    Object.assign(branch, { room, direction: frame.direction, edge: frame.edge });
    const hasSpace = Math.abs(frame.edge - branch.box.end) > SPACE_FOR_TWIGS;
    branch.twigs = hasSpace && hidesChildren && !branch.children.length ? TWIG_LENGTH : 0;
    stack(branch.children, top + (room - heightOf(branch.children, scale, row)) / 2, level + 1, frame);
    connect(branch.children, branch.box.end, branch.box.y, branch.box.thickness);
    top += room;
  }
}

/** Children leave their parent side by side. What remains of its thickness is its own share. */
function connect(branches, fromX, middle, available = Infinity) {
  const total = sum(branches.map((branch) => branch.box.thickness));
  const squeeze = Math.min(1, available / total); // hairlines may add up to more than their parent
  let y = middle - (total * squeeze) / 2;
  for (const { box } of branches) {
    Object.assign(box, { fromX, parentY: middle, fromY: y + (box.thickness * squeeze) / 2 });
    y += box.thickness * squeeze;
  }
}

/** By bisection. `least` if nothing passes. */
function largest(least, most, passes) {
  for (let round = 0; round < 12; round++) {
    const middle = (least + most) / 2;
    if (passes(middle)) least = middle;
    else most = middle;
  }
  return least;
}
