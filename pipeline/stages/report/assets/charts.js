// Small charts. Their text is HTML, so that it keeps its size at any width.

/** Rows of `{label, value, text}`, each over a bar. */
function barList(rows, most = Math.max(...rows.map((row) => row.value))) {
  const item = ({ label, value, text, title }) =>
    el("li", { "--part": value / (most || 1), title }, label, el("span.value", text));
  return el("ol.bars", rows.map(item));
}

/** Columns of `{label, value, text, note, low, high}`, with a dashed line at `usual`. Pointing at one reads it out. */
function columnChart(columns, usual) {
  // The peak is the one with the highest lower end, so that a group of one document is never it.
  const peak = columns.reduce((best, column) =>
    (column.low ?? column.value) > (best.low ?? best.value) ? column : best,
  );
  const most =
    Math.min(
      1.5 * Math.max(peak.high ?? peak.value, usual ?? 0),
      Math.max(...columns.map((column) => column.high ?? column.value)),
    ) || 1;
  const readout = el("p.readout");
  const read = (column, lead = "") => fill(readout, `${lead}${column.label}: `, el("b", column.text), column.note);
  const readPeak = () => read(peak, "Highest in ");
  readPeak();
  const bars = columns.map((column) => {
    const [part, low, high] = [column.value, column.low ?? 0, column.high ?? column.value].map((value) =>
      Math.min(value / most, 1),
    );
    return el("span", { "--part": part, "--low": low, "--high": high, onpointerenter: () => read(column) });
  });
  const line = isNumber(usual) && el("i", { "--part": usual / most });
  const ends = [columns[0].label.split(" to ")[0], columns.length > 1 && columns.at(-1).label.split(" to ").at(-1)];
  return el(
    "div",
    readout,
    el(`div.columns${isNumber(usual) ? ".intervals" : ""}`, { onpointerleave: readPeak }, bars, line),
    axis(ends),
  );
}

/** A line through `[x, y]` points. */
function lineChart(points, xName, isFromZero) {
  const [xs, ys] = [0, 1].map((at) => points.map((point) => point[at]));
  const [low, high] = [Math.min, Math.max].map((pick) =>
    ys.reduce((one, other) => pick(one, other), isFromZero ? 0 : ys[0]),
  );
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
  return el("div.curve", scale, drawing, axis([`${xName} ${xs[0]}`, String(xs.at(-1))]));
}

const axis = (ends) =>
  el(
    "div.axis",
    ends.map((end) => el("span", end)),
  );
