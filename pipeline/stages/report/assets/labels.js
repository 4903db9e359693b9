// The picture's text: a button over the trunk, and one beside each branch.

const TIP_GAP = 4;

function labelFor({ node, rest, size, isTrunk, isRoomy, direction }) {
  const below = !rest && !isTrunk && node.descendants > 0;
  const described = `${rest ? `${whole(rest.length)} smaller topics` : node.title}, ${sizeInWords(size)}`;
  const attributes = {
    ...tint(node),
    tabindex: -1,
    title: described,
    "aria-label": `${described}${below ? `, ${counted(node.descendants, "topic")} below` : ""}`,
    "data-node": rest ? null : node.id,
  };
  const caption = el("bdi.caption", rest ? `${whole(rest.length)} more…` : node.title);
  const count = el("span.share", isTrunk ? sizeInWords(size) : sizeText(size));
  const line = el(
    "span.line",
    caption,
    !rest && splitMark(node),
    below && el("span.below", `+${node.descendants}`),
    count,
  );
  const label = isTrunk
    ? el("button.label.tinted.trunk", attributes, caption, count)
    : el("button.label.tinted.tip", attributes, line, isRoomy && !rest && glimpse(node, 10));
  label.classList.toggle("leftward", direction < 0);
  return label;
}

const splitMark = (node) => node.willSplit !== null && el("span.below", "to be split");

/** `box` is where the branch is now, which differs from `branch.box` while it moves. */
function placeLabel(label, { isTrunk, edge, direction, room, box: target }, box) {
  const width = isTrunk ? Math.abs(box.end - box.start) : Math.abs(edge - target.end) - TIP_GAP;
  const left = isTrunk ? Math.min(box.start, box.end) : direction > 0 ? box.end + TIP_GAP : box.end - TIP_GAP - width;
  const height = isTrunk ? box.thickness : Math.min(room, 48);
  Object.assign(label.style, {
    left: `${left}px`,
    top: `${box.y - height / 2}px`,
    width: `${width}px`,
    height: `${height}px`,
  });
}
