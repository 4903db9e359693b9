// Small charts. Their text is HTML, so that it keeps its size at any width.

/** Rows of `{label, value, text}`, each over a bar. */
function barList(rows, most = Math.max(...rows.map((row) => row.value))) {
  const item = ({ label, value, text, title }) =>
    el("li", { "--part": value / (most || 1), title }, label, el("span.value", text));
  return el("ol.bars", rows.map(item));
}

/** Columns of `{label, value, text, note, isThin}`, with a dashed line at `usual`. Pointing at one reads it out. */
function columnChart(columns, usual) {
  const sound = columns.filter((column) => !column.isThin);
  const peak = (sound.length ? sound : columns).reduce((best, column) => (column.value > best.value ? column : best));
  const most = Math.max(...columns.map((column) => column.value), usual ?? 0) || 1;
  const readout = el("p.readout");
  const read = (column, lead = "") => fill(readout, `${lead}${column.label}: `, el("b", column.text), column.note);
  const readPeak = () => read(peak, "Highest in ");
  readPeak();
  const bars = columns.map((column) =>
    el(column.isThin ? "span.thin" : "span", { "--part": column.value / most, onpointerenter: () => read(column) }),
  );
  const line = isNumber(usual) && el("i", { "--part": usual / most });
  const ends = [columns[0].label.split(" to ")[0], columns.length > 1 && columns.at(-1).label.split(" to ").at(-1)];
  return el("div", readout, el("div.columns", { onpointerleave: readPeak }, bars, line), axis(ends));
}

/** A line through `[x, y]` points. */
function lineChart(points, xName) {
  const [xs, ys] = [0, 1].map((at) => points.map((point) => point[at]));
  const [low, high] = [Math.min, Math.max].map((pick) => ys.reduce((one, other) => pick(one, other)));
  const along = (value, from, to) => (to === from ? 50 : (100 * (value - from)) / (to - from));
  const places = points.map(([x, y]) => `${along(x, xs[0], xs.at(-1))},${100 - along(y, low, high)}`);
  const description = `From ${figure(ys[0])} to ${figure(ys.at(-1))} over ${counted(points.length, xName)}`;
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description };
  const drawing = el(
    "svg",
    frame,
    el("path", { d: `M${places.join("L")}h0` }),
    el("path.end", { d: `M${places.at(-1)}h0` }),
  );
  const scale = el("div.scale", el("span", figure(high)), el("span", figure(low)));
  return el("div.line", scale, drawing, axis([`${xName} ${xs[0]}`, String(xs.at(-1))]));
}

const axis = (ends) =>
  el(
    "div.axis",
    ends.map((end) => el("span", end)),
  );
