// What the tree was made from: the corpus and the settings.

function drawCorpus() {
  const corpus = report.corpora[state.tree.corpus];
  const heading = el("h2", "The corpus");
  if (!corpus)
    return fill(
      byId("corpus"),
      heading,
      el("p.quiet", "This tree’s corpus is not at hand. The note at the top says why."),
    );
  const { prepared, sources, splits, keptFields } = corpus;
  const card = (title, number, meaning) =>
    el("div.card", el("h3", title), el("p.figure", el("b", whole(number))), el("p.quiet", meaning));
  const listing = (counts) =>
    Object.entries(counts)
      .filter(([, count]) => count)
      .map(([name, count]) => `${whole(count)} ${name}`)
      .join(", ");
  const leftOut = prepared && {
    rejected: prepared.rejected,
    "filtered out": prepared.filtered,
    "outside the sample": prepared.outside_sample,
  };
  const known = prepared && prepared.tokens / Math.max(prepared.tokens + prepared.unknown_tokens, 1);
  const cards = [
    card("Documents", corpus.documents, `${listing({ ...splits, "with no known word": prepared?.empty })}.`),
    prepared?.document_parts && card("Parts", prepared.document_parts, "The documents, cut to a length for training."),
    prepared &&
      card(
        "Records left out",
        sum(Object.values(leftOut)),
        `${listing(leftOut) || "None"} of ${whole(prepared.records)} read.`,
      ),
    card(
      "Vocabulary",
      corpus.words,
      prepared ? `Distinct words, which cover ${percent(known)} of the text, stop words aside.` : "Distinct words.",
    ),
    prepared && card("Words of text", prepared.tokens, "Every use of a word in the vocabulary."),
    card("Labels", corpus.labels, "Those that training documents came with."),
  ];
  const details = [
    ["Sources", sources],
    ["Kept fields", keptFields],
    ["Notes", prepared?.notes],
    ["Model id", state.tree.id],
  ];
  fill(
    byId("corpus"),
    heading,
    el("div.cards", cards),
    definitions(details.filter(([, value]) => value?.length).map(([term, value]) => [term, plainly(value)])),
  );
}

function drawSettings() {
  const { given, ...settings } = report.settings;
  for (const other of Object.keys(MODELS)) if (other !== state.tree.name) delete settings[other];
  const isSection = (value) => value?.constructor === Object;
  const named = Object.entries(settings).flatMap(([section, values]) =>
    isSection(values)
      ? Object.entries(values).map(([key, value]) => [`${section}.${key}`, value])
      : [[section, values]],
  );
  const worded = (name, value) =>
    value !== null
      ? plainly(value)
      : /By default|Unset, (it|they)/.test(report.meanings[name])
        ? "automatic"
        : "not set";
  const list = (pairs) =>
    definitions(
      pairs.map(([name, value]) => [
        el("code", name),
        [worded(name, value), el("p.quiet", report.meanings[name]?.replaceAll("`", ""))],
      ]),
    );
  const chosen = named.filter(([name]) => given.includes(name));
  fill(
    byId("settings"),
    sectionHeading("Settings"),
    el(
      "p.quiet",
      chosen.length ? "These were chosen for this run. The rest are defaults." : "All are at their defaults.",
    ),
    list(chosen),
    folded(`All ${named.length} settings`, () => list(named)),
  );
}
