// The current view as a drawing that stands alone, in which no title is cut: for saving and for printing.

const DRAWING_FONT = "14px system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif";
const DRAWING_ROW = 26;
const MOST_DRAWN_ROWS = 500;
const LARGEST_CANVAS = 16000;

const pen = el("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });

/** For white paper, and as sRGB, which every editor of SVG knows. */
function inkOf(node, lightness) {
  const { "--hue": hue, "--shift": shift, "--vivid": vivid } = tint(node);
  pen.fillStyle = `oklch(${lightness + shift} ${0.13 * vivid} ${hue})`;
  pen.fillRect(0, 0, 1, 1);
  return `rgb(${pen.getImageData(0, 0, 1, 1).data.slice(0, 3).join()})`;
}

function drawingOfView() {
  const parts = [];
  let width = 0;
  const write = (text, x, y, weight = 400) => {
    const allowed = text.toWellFormed().replace(/[\0-\x1f\ufffe\uffff]/g, " "); // in XML
    pen.font = `${weight} ${DRAWING_FONT}`;
    width = Math.max(width, x + 1.1 * pen.measureText(allowed).width + 16); // a reader's font may be wider
    parts.push(el("text", { x, y: y + 5, "font-weight": weight, fill: "#1d2130" }, allowed));
  };
  const height = (state.view === "picture" ? drawBranches : drawRows)(parts, write);
  const frame = { width: Math.ceil(width), height, viewBox: `0 0 ${Math.ceil(width)} ${height}` };
  const font = { "font-size": 14, "font-family": DRAWING_FONT.replace("14px ", "") };
  return el("svg", { ...frame, ...font }, el("rect", { width: "100%", height: "100%", fill: "#fff" }), parts);
}

function drawBranches(parts, write) {
  const [{ focus, rest }, top] = [state, 36];
  const offered = rest ?? focus.children;
  const frame = { width: 700, height: clamp(offered.length * 34, 200, 1300), mayDivide: false, rows: 2 * MOST_ROWS };
  const {
    branches: [trunk, ...branches],
    height,
  } = layOut(focus, offered, frame);
  const shift = 30 - trunk.box.end;
  const bar = ({ node, box }, x, width) =>
    el("rect", { x, y: box.y - box.thickness / 2, width, height: box.thickness, fill: inkOf(node, 0.55) });
  const ribbon = ({ node, box }) => el("path", { d: ribbonPath(box), fill: inkOf(node, 0.8) });
  const shapes = [
    branches.map(ribbon),
    branches.map((branch) => bar(branch, branch.box.start, TIP_WIDTH)),
    bar(trunk, trunk.box.end - 14, 14),
  ];
  parts.push(el("g", { transform: `translate(${shift},${top})` }, shapes));
  write(`${focus.title} (${sizeInWords(focus.size)})`, 16, 20, 700);
  for (const { node, rest, size, box } of branches)
    write(
      `${rest ? `${whole(rest.length)} smaller topics` : node.title} (${sizeText(size)})`,
      box.end + shift + 8,
      box.y + top,
    );
  return Math.ceil(height + top);
}

function drawRows(parts, write) {
  const [rows, widest] = [listed.slice(0, MOST_DRAWN_ROWS), state.tree.root.children[0]?.size || 1];
  rows.forEach(({ node }, row) => {
    const [y, width] = [(row + 1) * DRAWING_ROW, node.parent ? Math.max(1, (100 * node.size) / widest) : 0];
    parts.push(el("rect", { x: 116 - width, y: y - 6, width, height: 12, fill: inkOf(node, 0.62) }));
    write(`${node.title} (${sizeText(node.size)})`, 128 + 22 * node.level, y, node.level < 2 ? 700 : 400);
  });
  if (listed.length > rows.length)
    write(`… and ${whole(listed.length - rows.length)} more`, 128, (rows.length + 1) * DRAWING_ROW);
  return (rows.length + 2) * DRAWING_ROW;
}

const asSvg = (drawing) => new XMLSerializer().serializeToString(drawing);

async function saveAsPng() {
  const image = el("img", { src: `data:image/svg+xml;charset=utf-8,${encodeURIComponent(asSvg(drawingOfView()))}` });
  await image.decode();
  const scale = Math.min(2, LARGEST_CANVAS / Math.max(image.width, image.height));
  const canvas = el("canvas", { width: Math.round(scale * image.width), height: Math.round(scale * image.height) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((content) => download("tree.png", content));
}

/** The screen shows a part of the tree at a time. Paper gets all of it. */
function preparePrint() {
  const item = (node) =>
    el("li", { "--level": node.level }, el("bdi", node.title), el("span.share", sizeText(node.size)));
  const inOrder = (node) => [node, ...node.children.flatMap(inOrder)];
  fill(
    byId("printed"),
    state.view === "picture" && drawingOfView(),
    el("h2", "Every topic"),
    el("ol", inOrder(state.tree.root).map(item)),
  );
}

function startDrawings() {
  byId("save-svg").addEventListener("click", () =>
    download("tree.svg", new Blob([asSvg(drawingOfView())], { type: "image/svg+xml" })),
  );
  byId("save-png").addEventListener("click", saveAsPng);
  addEventListener("beforeprint", preparePrint);
  matchMedia("print").addEventListener("change", (event) => event.matches && preparePrint());
}
