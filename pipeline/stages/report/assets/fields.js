// A branch's share over time, or by category, for one kept field.

const CATEGORIES_SHOWN = 6;
const FEW_DOCUMENTS = 10;

function fieldSection(field, node) {
  const heading = el("h3", "By ", el("bdi", field.name));
  if (field.whyNot) return !node.parent && el("section.field", heading, el("p.quiet", `Not charted. ${field.whyNot}`));

  // The root's share is always everything, so it shows how the documents are spread instead.
  const bins = [...field.labels, "(other values)", "(no value)"].map((label, index) => {
    const documents = field.documents[index];
    const share = field.shares[node.row][index] / field.scale;
    if (!node.parent) return { label, documents, value: documents, text: whole(documents), note: " documents" };
    const note = ` of the text in ${counted(documents, "document")}`;
    return {
      label,
      documents,
      value: share,
      text: documents ? percent(share) : "–",
      note,
      isThin: documents < FEW_DOCUMENTS,
    };
  });
  const occupied = bins.filter((bin) => bin.documents);
  const asTable = () =>
    node.parent
      ? table(
          [field.name, "Share", "Documents"],
          occupied.map((bin) => [el("bdi", bin.label), bin.text, whole(bin.documents)]),
        )
      : table(
          [field.name, "Documents"],
          occupied.map((bin) => [el("bdi", bin.label), bin.text]),
        );

  const isCategory = field.kind === "category";
  const meaning = node.parent
    ? `This branch’s share ${isCategory ? "of each group’s text, where it is highest." : "of the text. Dashed: overall. Pale: few documents."}`
    : "Documents with each value.";
  const chart = isCategory ? categoryBars(occupied) : columnChart(bins.slice(0, -2), node.parent && node.branch);
  return el("section.field", heading, el("p.quiet", meaning), chart, folded("All values", asTable));
}

function categoryBars(bins) {
  const highest = [...bins].sort((one, other) => other.value - one.value).slice(0, CATEGORIES_SHOWN);
  return barList(
    highest.map((bin) => ({ ...bin, label: el("bdi", bin.label), title: `${bin.label}: ${bin.text}${bin.note}` })),
  );
}
