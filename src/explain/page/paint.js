// Draws a layout. Only what is in sight is drawn, and text only where it can be read.

const MONOSPACE = "11px ui-monospace, Menlo, Consolas, monospace";
const SMALLEST_READABLE = 0.4;

// Names differ most at their ends, so the middle goes.
function shortened(text, length) {
  const characters = [...text],
    head = Math.floor(length / 3);
  if (characters.length <= length) return text;
  return [...characters.slice(0, head), "…", ...characters.slice(head + 1 - length)].join("");
}

// A long edge leaves by the side, and swings out further the longer it is.
function traceEdge(pen, from, to) {
  if (isShort(from, to)) {
    const top = from.y + from.height,
      bend = Math.min((to.y - top) / 2, 40);
    const swing = to.row - from.row > 1 && Math.abs(to.x - from.x) < COLUMN / 2 ? 0.75 * COLUMN : 0;
    pen.moveTo(from.x, top);
    pen.bezierCurveTo(from.x + swing, top + bend, to.x + swing, to.y - bend, to.x, to.y);
    return;
  }
  const [x0, x1] = [from.x - BOX_WIDTH / 2, to.x - BOX_WIDTH / 2];
  const [y0, y1] = [from.y + from.height / 2, to.y + to.height / 2];
  const far = Math.min(x0, x1) - 60 - 7 * Math.sqrt(y1 - y0);
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(far, y0, far, y1, x1, y1);
}

function paintEdges(pen, edges, color, alpha, width) {
  Object.assign(pen, { strokeStyle: color, globalAlpha: alpha, lineWidth: width });
  for (const [from, to] of edges) {
    pen.beginPath();
    traceEdge(pen, from, to);
    pen.stroke();
  }
  pen.globalAlpha = 1;
}

function paintText(pen, box) {
  const left = box.x - BOX_WIDTH / 2 + 8,
    room = BOX_WIDTH - 16,
    ms = box.subject.step?.ms;
  const titleColor = box.kind === "plain" ? "ink" : box.kind;
  const baseline = (line) => box.y + BOX_PADDING + LINE_HEIGHT * (line + 0.78);
  Object.assign(pen, { font: "600 12px system-ui, sans-serif", fillStyle: colors[titleColor] });
  const timed = ms !== undefined;
  pen.fillText(shortened(box.title, timed ? 16 : 24), left, baseline(0), timed ? room - 60 : room);
  pen.font = MONOSPACE;
  box.lines.forEach(([text, color], i) => {
    pen.fillStyle = colors[color];
    pen.fillText(shortened(text, LINE_LENGTH), left, baseline(i + 1), room);
  });
  if (!timed) return;
  pen.fillStyle = colors.faint;
  pen.fillText(timeText(ms), left + room - pen.measureText(timeText(ms)).width, baseline(0));
  pen.fillStyle = colors.heat;
  pen.fillRect(left, box.y + box.height - 4, (room * ms) / slowestKernel, 3);
}

function paintBox(pen, box, scale, outline) {
  const readable = scale >= SMALLEST_READABLE;
  pen.beginPath();
  pen.roundRect(box.x - BOX_WIDTH / 2, box.y, BOX_WIDTH, box.height, 6);
  pen.fillStyle = colors.paper;
  pen.fill();
  Object.assign(pen, { fillStyle: colors[box.kind], globalAlpha: readable ? 0.08 : 0.7 });
  pen.fill();
  pen.globalAlpha = outline ? 1 : 0.55;
  pen.strokeStyle = outline ?? colors[box.kind];
  pen.lineWidth = outline ? 2.5 / Math.min(scale, 1) : 1;
  pen.stroke();
  pen.globalAlpha = 1;
  if (readable) paintText(pen, box);
}

// The camera's x and y are the point in the middle of the canvas.
function paintGraph(canvas, layout, camera, chosen, found) {
  const pen = penFor(canvas),
    { scale } = camera,
    reach = canvas.clientHeight / 2 / scale;
  pen.translate(canvas.clientWidth / 2, canvas.clientHeight / 2);
  pen.scale(scale, scale);
  pen.translate(-camera.x, -camera.y);

  const spansView = (from, to) => to.y + to.height > camera.y - reach && from.y < camera.y + reach;
  const short = [],
    long = [],
    marked = [];
  for (const to of layout.boxes)
    for (const from of to.above.filter((source) => spansView(source, to))) {
      if (from.subject === chosen || to.subject === chosen) marked.push([from, to]);
      else if (isShort(from, to)) short.push([from, to]);
      else if (spansView(from, from) || spansView(to, to)) long.push([from, to]);
    }
  const hair = 1 / Math.min(scale, 1);
  paintEdges(pen, long, colors.faint, clamp(8 / long.length, 0.04, 0.22), hair);
  paintEdges(pen, short, colors.faint, 0.7, hair);
  paintEdges(pen, marked, colors.accent, 1, 2 * hair);
  for (const box of layout.boxes.filter((each) => spansView(each, each))) {
    const outline = box.subject === chosen ? "accent" : found.has(box.subject) ? "found" : null;
    paintBox(pen, box, scale, colors[outline]);
  }
}

// The whole height at once, with a frame around the `visible` part.
function paintOverview(canvas, layout, camera, visible, found) {
  const pen = penFor(canvas),
    width = canvas.clientWidth;
  const across = (width - 12) / layout.width,
    down = canvas.clientHeight / layout.height;
  for (const box of layout.boxes) {
    const height = Math.max(box.height * down, 0.5),
      left = width / 2 + (box.x - BOX_WIDTH / 2) * across;
    pen.fillStyle = colors[box.kind];
    pen.fillRect(left, box.y * down, BOX_WIDTH * across, height);
    pen.fillStyle = colors.found;
    if (found.has(box.subject)) pen.fillRect(0, box.y * down, 10, Math.max(height, 3));
  }
  const frame = [1, (camera.y - visible / 2) * down, width - 2, Math.max(visible * down, 2)];
  Object.assign(pen, { strokeStyle: colors.accent, fillStyle: colors.accent, lineWidth: 1.5 });
  pen.strokeRect(...frame);
  pen.globalAlpha = 0.12;
  pen.fillRect(...frame);
}
