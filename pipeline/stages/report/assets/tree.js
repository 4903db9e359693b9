// A model's columns of nodes, linked into a tree.

const HUES = [255, 35, 165, 315, 80, 210, 5, 135, 285, 58, 188, 340, 108];
const HUE_SPREAD = 44;
const WORDS_IN_A_TITLE = 3;
const WORDS_IN_A_GIST = 16;

function growTree(model) {
  const columns = Object.entries(model.nodes);
  const nodes = model.nodes.id.map((_, row) => {
    const node = { row, children: [], descendants: 0 };
    for (const [key, column] of columns) node[key] = column[row];
    return node;
  });
  const nodeById = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes) {
    node.parent = nodeById.get(node.parent) ?? null;
    node.parent?.children.push(node);
    node.level = node.parent ? node.parent.level + 1 : 0;
    node.branch = node.share;
    node.caption = node.name ?? node.label ?? (node.parent ? null : "All documents");
    node.gist = withoutEchoes(node.words.slice(0, WORDS_IN_A_GIST), node.caption ?? "");
    node.title = node.caption ?? node.gist.slice(0, WORDS_IN_A_TITLE).join(", ");
  }
  for (const node of nodes.slice(1).reverse()) {
    node.parent.branch += node.branch;
    node.parent.descendants += node.descendants + 1;
  }
  for (const node of nodes) {
    node.children.sort((one, other) => other.branch - one.branch);
    node.children.forEach((child, rank) => {
      const shade = ((rank + 0.5) / node.children.length - 0.5) * (HUE_SPREAD / node.level);
      child.hue = node.parent ? node.hue + shade : HUES[rank % HUES.length];
    });
  }
  return {
    ...model,
    nodes,
    nodeById,
    root: nodes[0],
    levels: 1 + nodes.reduce((deepest, node) => Math.max(deepest, node.level), 0),
  };
}

/** A short label has no room for both "agent" and "agents", nor for a word that its caption has. */
function withoutEchoes(words, caption) {
  const stem = (word) => (word.length > 3 ? word.replace(/ies$/, "y").replace(/s$/, "") : word);
  const seen = new Set(
    caption
      .toLowerCase()
      .split(/[\s.,]+/)
      .map(stem),
  );
  return words.filter((word) => !seen.has(stem(word)) && seen.add(stem(word)));
}

/** From the root down to the node. */
function lineage(node) {
  const path = [];
  for (; node; node = node.parent) path.push(node);
  return path.reverse();
}

/** The attributes that give a `.tinted` element its node's colours. The root is grey. */
const tint = (node) => ({ "--hue": node.hue ?? HUES[0], "--vivid": node.parent ? 1 : 0.25 });

/** A node's caption and its words, each in an element of its own, so that those which do not fit drop out whole. */
function wording(node, count) {
  const lead = node.caption === null ? WORDS_IN_A_TITLE : 0;
  const words = node.gist.slice(0, count).map((word, rank) => [el(rank < lead ? "bdi.lead" : "bdi", word), " "]);
  return el("span.wording", node.caption !== null && [el("bdi.caption", node.caption), " "], words);
}
