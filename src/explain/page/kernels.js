// Memory and time over one procedure's steps, and the table of all kernels.

const AXIS_WIDTH = 70,
  AXIS_HEIGHT = 18,
  ROWS_AT_FIRST = 300;

const procedureTitle = (i) =>
  i ? `procedure ${i}, ${nameText(report.procedures[i].name)}` : "main";
const chartedSteps = () =>
  steps.filter((step) => step.procedure === byId("procedure").selectedIndex);
const chooseStep = (step) => choose(step.node ?? step);

// One bar a step, from 0 up to `top`.
function drawChart(canvas, valueOf, top, text) {
  const pen = penFor(canvas),
    charted = chartedSteps(),
    floor = canvas.clientHeight - AXIS_HEIGHT;
  const pitch = (canvas.clientWidth - AXIS_WIDTH) / charted.length;
  const heightOf = (value) => ((floor - 8) * value) / top || 0;
  Object.assign(pen, { font: MONOSPACE, textAlign: "right" });
  for (const level of [0, top / 2, top]) {
    pen.fillStyle = colors.line;
    pen.fillRect(AXIS_WIDTH, floor - heightOf(level), canvas.clientWidth, 1);
    pen.fillStyle = colors.faint;
    pen.fillText(level ? text(level) : "0", AXIS_WIDTH - 8, floor - heightOf(level) + 4);
  }
  const labelEvery = 10 ** Math.max(0, Math.ceil(Math.log10(45 / pitch)));
  pen.textAlign = "center";
  charted.forEach((step, i) => {
    const left = AXIS_WIDTH + i * pitch,
      height = heightOf(valueOf(step));
    pen.fillStyle = colors[step.kind];
    pen.fillRect(left, floor - height, pitch > 4 ? pitch - 1 : Math.max(pitch, 1), height);
    pen.fillStyle = colors.faint;
    if (i % labelEvery === 0 && left + 15 < canvas.clientWidth)
      pen.fillText(i, left + pitch / 2, floor + 14);
  });
  pen.fillStyle = colors.ink;
  for (const step of charted.filter((each) => (each.node ?? each) === chosen))
    pen.fillRect(AXIS_WIDTH + (step.step + 0.5) * pitch - 0.75, 0, 1.5, floor);
}

function drawCharts() {
  if (byId("kernels-view").hidden) return;
  const { arena_bytes } = report.procedures[byId("procedure").selectedIndex];
  const charted = chartedSteps(),
    memory = (step) => step.live_bytes,
    time = (step) => step.ms ?? 0;
  byId("memory-note").textContent =
    `at most ${bytesText(largest(charted, memory))}, in an arena of ${bytesText(arena_bytes)}`;
  byId("time-note").textContent = report.timed_runs
    ? `${timeText(sum(charted, time))} in this procedure's own kernels`
    : "not measured: set profile_runs";
  drawChart(byId("memory"), memory, arena_bytes, bytesText);
  byId("time").parentNode.hidden = !report.timed_runs;
  if (report.timed_runs) drawChart(byId("time"), time, largest(charted, time), timeText);
}

function kernelColumns() {
  const variables = ({ node }) => node && [...new Set([...node.writes, ...node.reads])];
  const detail = (step) =>
    [tally(step.fused ?? []), variables(step)?.[0]].filter(Boolean).join(" · ");
  const timed = (get) => (step) => step.ms !== undefined && get(step);
  return [
    ["Step", (step) => `${step.procedure ? `${step.procedure}:` : ""}${step.step}`, "number"],
    ["Kernel", (step) => [dot(step.kind), step.name, " ", faint(detail(step))]],
    ["Results", (step) => code(tally(step.outputs))],
    ["In use", (step) => bytesText(step.live_bytes), "number"],
    ...(report.timed_runs
      ? [
          ["Calls", timed((step) => countText(step.calls)), "number"],
          ["Time", timed((step) => timeText(step.ms)), "number"],
          ["", timed((step) => bar(step.ms / slowestKernel))],
        ]
      : []),
  ];
}

function listKernels(most) {
  const query = byId("filter").value.trim().toLowerCase(),
    key = byId("order").value;
  const words = (step) =>
    [step.name, step.fused, step.outputs, step.node?.reads, step.node?.writes]
      .join(" ")
      .toLowerCase();
  const listed = steps.filter((step) => words(step).includes(query));
  if (key !== "order") listed.sort((a, b) => (b[key] ?? 0) - (a[key] ?? 0));
  const ms = sum(listed, (step) => step.ms ?? 0);
  byId("filtered").textContent =
    `${countText(listed.length)} steps` +
    (ms ? `, ${timeText(ms)}, ${shareText(ms / kernelTime)}` : "");
  fill(byId("kernel-table"), [
    table(kernelColumns(), listed.slice(0, most), chooseStep),
    listed.length > most && paragraph(link("Show the rest", () => listKernels(Infinity))),
  ]);
}

function setUpKernels() {
  fill(
    byId("procedure"),
    report.procedures.map((_, i) => element("option", {}, procedureTitle(i))),
  );
  byId("procedure").parentNode.hidden = report.procedures.length === 1;
  byId("procedure").onchange = drawCharts;
  byId("filter").oninput = byId("order").onchange = () => listKernels(ROWS_AT_FIRST);
  for (const canvas of [byId("memory"), byId("time")])
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      const charted = chartedSteps(),
        share = (event.offsetX - AXIS_WIDTH) / (canvas.clientWidth - AXIS_WIDTH);
      const step = charted[Math.floor(share * charted.length)];
      if (step && event.buttons) chooseStep(step);
    };
  listKernels(ROWS_AT_FIRST);
}
