// The header, and moving between the views. Each view is set up when it is first opened.

const notYetOpened = new Map([
  ["kernels", setUpKernels],
  ["passes", setUpPasses],
  ["rules", setUpRules],
]);

function fillHeader() {
  const { optimize, disable, memory_budget, precision } = report.options;
  const settings = [
    report.device,
    !report.compiled && "not compiled: this is what ct_jit makes of it",
    !optimize && "not optimized",
    disable && `without ${disable}`,
    memory_budget > 0 && `a budget of ${bytesText(memory_budget)}`,
    precision !== "full" && `products in ${precision}`,
  ];
  const figures = [
    ["Nodes traced", countText(report.passes[0].nodes)],
    ["Kernels", countText(report.kernels)],
    ["Arena", bytesText(report.arena_bytes)],
    ["Compiling", timeText(report.compile_ms)],
    ...(report.timed_runs ? [["One run", timeText(report.run_ms)]] : []),
  ];
  document.title = `${nameText(report.function)} · Cotan`;
  byId("name").textContent = nameText(report.function);
  byId("settings").textContent = settings.filter(Boolean).join(" · ");
  const figure = ([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value));
  fill(byId("figures"), figures.map(figure));
}

function openView(wanted) {
  const tabs = [...document.querySelectorAll("nav a")];
  for (const tab of tabs.slice(0, 2)) tab.hidden = !graphs;
  const tab =
    tabs.find((each) => each.hash === `#${wanted}` && !each.hidden) ?? tabs[graphs ? 1 : 2];
  const name = tab.hash.slice(1),
    graph = graphs?.[name];
  history.replaceState(null, "", tab.hash);
  for (const each of tabs) each.ariaCurrent = each === tab ? "page" : null;
  for (const view of document.querySelectorAll("section"))
    view.hidden = view.id !== `${graph ? "graph" : name}-view`;
  byId("details").hidden = !graph && name !== "kernels";
  notYetOpened.get(name)?.();
  notYetOpened.delete(name);
  if (graph) showGraph(graph);
  redraw();
}

function redraw() {
  drawGraph();
  drawCharts();
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  readColors();
  redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
window.onhashchange = () => openView(location.hash.slice(1));
window.onresize = redraw;

setDark(prefersDark.matches);
fillHeader();
listenToPointer();
listenToControls();
choose(null);
openView(location.hash.slice(1));
