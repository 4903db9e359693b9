// The picture's text: a button over the trunk, on each limb, and beside each tip.

const LINE = 16;
const LIMB_LINE = 14;
const TIP_GAP = 6;

function labelFor(branch, isTrunk) {
  const { node, rest, box } = branch;
  const share = el("span.share", percent(branch.share));
  const described = rest
    ? `${rest.length} smaller topics, ${percent(branch.share)}`
    : `${node.title}, ${percent(branch.share)}${node.descendants ? `, ${counted(node.descendants, "topic")} below` : ""}`;
  const button = (kind, ...content) => {
    const title = rest ? "Show them" : `${described}\n${node.words.slice(0, 10).join(", ")}`;
    const attributes = {
      ...tint(node),
      tabindex: -1,
      title,
      "aria-label": described,
      "data-node": rest ? null : node.id,
    };
    const label = el(`button.label.tinted.${kind}`, attributes, content);
    label.classList.toggle("leftward", branch.direction < 0);
    return label;
  };

  if (isTrunk) {
    const lines = clamp(Math.floor((box.thickness - 110) / 20), 0, 10);
    return button("trunk", el("bdi.caption", node.title), share, furtherWords(node, lines));
  }
  if (branch.children.length) {
    const inside = Math.floor(box.thickness / LIMB_LINE);
    const above = clamp(Math.floor((branch.room - box.thickness) / 2 / LIMB_LINE), 0, 2);
    const isInside = inside >= 2 || inside > above;
    const label = button(
      isInside ? "limb" : "limb.slender",
      wording(node, node.caption === null ? WORDS_IN_A_TITLE : 0),
    );
    if (inside >= 3) label.append(share, ...furtherWords(node, clamp(Math.floor((box.thickness - 72) / LINE), 0, 6)));
    setAttributes(label, { "--lines": inside >= 3 ? Math.min(inside - 1, 3) : Math.max(isInside ? inside : above, 1) });
    return label;
  }
  const hasSpace = Math.abs(branch.edge - box.end) > SPACE_FOR_TWIGS;
  const isRoomy = branch.room >= 2 * LINE + 4;
  if (rest) return button("tip.rest", el("span.wording", `${whole(rest.length)} more…`), hasSpace && share);
  const below = node.descendants > 0 && el("span.below", `+${node.descendants}`);
  return button(isRoomy ? "tip.roomy" : "tip", wording(node, isRoomy ? 12 : 8), below, hasSpace && share);
}

/** Those that follow the title. */
function furtherWords(node, count) {
  return node.gist
    .slice(node.caption === null ? WORDS_IN_A_TITLE : 0)
    .slice(0, count)
    .map((word) => el("bdi.word", word));
}

/** `box` is where the branch is now, which differs from `branch.box` while it moves. */
function placeLabel(label, branch, box) {
  const isTip = label.classList.contains("tip");
  const gap = TIP_GAP + branch.twigs;
  const width = isTip ? Math.abs(branch.edge - branch.box.end) - gap : Math.abs(box.end - box.start);
  const left = !isTip ? Math.min(box.start, box.end) : branch.direction > 0 ? box.end + gap : box.end - gap - width;
  const isAbove = label.classList.contains("slender");
  const height = isTip
    ? Math.min(branch.room, 3 * LINE)
    : isAbove
      ? 2 + LIMB_LINE * label.style.getPropertyValue("--lines")
      : box.thickness;
  const top = isAbove ? box.y - box.thickness / 2 - height : box.y - height / 2;
  Object.assign(label.style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` });
}
