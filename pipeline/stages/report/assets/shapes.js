// The outlines of ribbons and twigs, as SVG paths.

const MOST_TWIGS = 12;

/** From a parent's side to the start of a branch. */
function ribbonPath({ fromX, fromY, parentY, start, y, thickness }, endThickness = thickness) {
  // Edges further from the parent's middle bend sooner, so steep ribbons stay thick and neighbours never cross.
  const bend = (edgeY) => fromX + (start - fromX) * (0.58 - 0.25 * Math.tanh(Math.abs(edgeY - parentY) / 130));
  const [top, bottom] = [-1, 1].map((side) => ({
    from: fromY + (side * thickness) / 2,
    to: y + (side * endThickness) / 2,
  }));
  const [upper, lower] = [bend(top.from), bend(bottom.from)];
  return `M${fromX},${top.from}C${upper},${top.from} ${upper},${top.to} ${start},${top.to}
    V${bottom.to}C${lower},${bottom.to} ${lower},${bottom.from} ${fromX},${bottom.from}Z`;
}

/** A small fan at a tip, with a twig for each of the largest children that the picture leaves out. */
function twigsPath({ node, rest, twigs, room, direction }, box) {
  if (!twigs || rest || !node.children.length) return "";
  const children = node.children.slice(0, clamp(Math.floor(room / 3), 1, MOST_TWIGS));
  const widths = children.map((child) => Math.max(0.7, (box.thickness * child.branch) / (node.branch || 1)));
  const gap = Math.min((room - 3) / children.length, 4 + box.thickness / children.length);
  let fromY = box.y - Math.min(box.thickness, sum(widths)) / 2;
  let y = box.y - (gap * (children.length - 1)) / 2;
  return widths
    .map((thickness) => {
      const twig = {
        fromX: box.end,
        fromY: fromY + thickness / 2,
        parentY: box.y,
        start: box.end + direction * twigs,
        y,
        thickness,
      };
      fromY += thickness * Math.min(1, box.thickness / sum(widths));
      y += gap;
      return ribbonPath(twig, Math.min(thickness, 1.2));
    })
    .join("");
}
