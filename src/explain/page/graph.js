// The graph's view: which region it shows, moving about in it, and search.

const graphCanvas = byId("graph");
const shown = {
  region: null,
  layout: null,
  found: new Set(),
  nextFound: 0,
  drawPending: false,
};
const camera = {
  x: 0,
  y: 0,
  scale: 1,
};

function drawGraph() {
  if (shown.drawPending) return;
  shown.drawPending = true;
  requestAnimationFrame(() => {
    shown.drawPending = false;
    if (!shown.layout || byId("graph-view").hidden) return;
    const { layout, found } = shown,
      visible = graphCanvas.clientHeight / camera.scale;
    paintGraph(graphCanvas, layout, camera, chosen, found);
    paintOverview(byId("overview"), layout, camera, visible, found);
  });
}

function moveTo(x, y, scale = camera.scale) {
  const { width, height } = shown.layout;
  Object.assign(camera, { x: clamp(x, -width, width), y: clamp(y, 0, height), scale });
  drawGraph();
}

const panBy = (dx, dy) => moveTo(camera.x + dx / camera.scale, camera.y + dy / camera.scale);

function fittingScale() {
  const { width, height } = shown.layout;
  return Math.min(1, graphCanvas.clientWidth / width, graphCanvas.clientHeight / (height + 60));
}

// `fixed` stays where it is on the screen.
function zoomBy(factor, fixed = camera) {
  const scale = clamp(camera.scale * factor, fittingScale() / 2, 3),
    kept = camera.scale / scale;
  moveTo(fixed.x + (camera.x - fixed.x) * kept, fixed.y + (camera.y - fixed.y) * kept, scale);
}

function pointOf(event) {
  return {
    x: camera.x + (event.offsetX - graphCanvas.clientWidth / 2) / camera.scale,
    y: camera.y + (event.offsetY - graphCanvas.clientHeight / 2) / camera.scale,
  };
}

function subjectAt(event) {
  const { x, y } = pointOf(event);
  const holds = (box) =>
    Math.abs(x - box.x) <= BOX_WIDTH / 2 && y >= box.y && y <= box.y + box.height;
  return shown.layout.boxes.find(holds)?.subject;
}

const isFusedRegion = (region) => region.owner && isFused(region.owner);

function showRegion(region) {
  const listed = region.graph.regions.filter((each) => each === region || !isFusedRegion(each));
  const option = (each) =>
    element(
      "option",
      { selected: each === region },
      `${each.title} (${countText(each.nodes.length)} nodes)`,
    );
  fill(byId("region"), listed.map(option));
  byId("region").onchange = (event) => showRegion(listed[event.target.selectedIndex]);
  Object.assign(shown, { region, layout: layOut(region, byId("unfold").checked) });
  const scale = clamp(graphCanvas.clientWidth / shown.layout.width, 0.9, 1);
  moveTo(0, Math.min(graphCanvas.clientHeight / 2 / scale - 30, shown.layout.height / 2), scale);
}

// As traced, a training step's main holds little but a region with the model.
function showGraph(graph) {
  if (shown.region?.graph === graph) return;
  const regions = graph.regions.filter(
    (each) => each.title.startsWith("main") && !isFusedRegion(each),
  );
  showRegion(regions.reduce((best, each) => (each.nodes.length > best.nodes.length ? each : best)));
  search();
  choose(null);
}

// Goes to a node or an input, wherever it is.
function reveal(subject) {
  openView(subject.region.graph === graphs.before ? "before" : "after");
  if (subject.region !== shown.region) showRegion(subject.region);
  if (!shown.layout.bySubject.has(subject) && !byId("unfold").checked) byId("unfold").click();
  const box = shown.layout.bySubject.get(subject);
  if (box) moveTo(box.x, box.y + box.height / 2, Math.max(camera.scale, 0.9));
  choose(subject);
}

function matches(node, query) {
  if (/^%\d+$/.test(query)) return node.outputs.some(({ value }) => `%${value}` === query);
  if (isFusedRegion(node.region) || (node.minor && !byId("unfold").checked)) return false;
  const types = node.outputs.map(({ type }) => type);
  node.words ??= [node.op, node.name, ...node.parts, ...node.reads, ...node.writes, ...types]
    .join(" ")
    .toLowerCase();
  return node.words.includes(query);
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  shown.found = new Set(
    query ? shown.region.graph.nodes.filter((node) => matches(node, query)) : [],
  );
  shown.nextFound = 0;
  const count = shown.found.size;
  byId("matches").textContent = query && (count ? `${count} found, press Enter` : "None found");
  drawGraph();
}

function revealNextFound() {
  const found = [...shown.found],
    index = shown.nextFound % found.length;
  if (!found.length) return;
  reveal(found[index]);
  shown.nextFound = index + 1;
  byId("matches").textContent = `${index + 1} of ${found.length}`;
}

function listenToPointer() {
  let travelled = 0;
  graphCanvas.onpointerdown = (event) => {
    travelled = 0;
    graphCanvas.setPointerCapture(event.pointerId);
  };
  graphCanvas.onpointermove = (event) => {
    if (!event.buttons) return;
    travelled += Math.hypot(event.movementX, event.movementY);
    panBy(-event.movementX, -event.movementY);
  };
  graphCanvas.onclick = (event) => travelled < 4 && choose(subjectAt(event));
  graphCanvas.ondblclick = (event) => {
    const subject = subjectAt(event),
      [inner] = subject?.op ? regionsOf(subject) : [];
    if (inner) showRegion(inner);
    else zoomBy(2, pointOf(event));
  };
  graphCanvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey)
        zoomBy(2 ** (-clamp(event.deltaY, -40, 40) / 100), pointOf(event));
      else panBy(event.deltaX, event.deltaY);
    },
    { passive: false },
  );
  const overview = byId("overview");
  overview.onpointerdown = overview.onpointermove = (event) => {
    if (event.buttons)
      moveTo(camera.x, (event.offsetY / overview.clientHeight) * shown.layout.height);
  };
}

function listenToControls() {
  const keys = {
    ArrowLeft: () => panBy(-80, 0),
    ArrowRight: () => panBy(80, 0),
    ArrowUp: () => panBy(0, -80),
    ArrowDown: () => panBy(0, 80),
    PageUp: () => panBy(0, -600),
    PageDown: () => panBy(0, 600),
    "+": () => zoomBy(1.4),
    "-": () => zoomBy(1 / 1.4),
  };
  graphCanvas.onkeydown = (event) => void keys[event.key]?.();
  byId("zoom-in").onclick = keys["+"];
  byId("zoom-out").onclick = keys["-"];
  byId("fit").onclick = () => moveTo(0, shown.layout.height / 2, fittingScale());
  byId("search").oninput = search;
  byId("search").onkeydown = (event) => void (event.key === "Enter" && revealNextFound());
  byId("unfold").onchange = () => {
    showRegion(shown.region);
    search();
  };
}
