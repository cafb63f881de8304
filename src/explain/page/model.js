// Links up the report: values to their makers and users, and nodes to the steps that run them.

const KINDS = new Map([
  ["product", "Product or convolution"],
  ["fused", "Other fused group"],
  ["plain", "One operator"],
  ["control", "Region or call"],
  ["data", "Input or result"],
]);

const steps = [...report.kernel_list, ...report.controls];
steps.sort((a, b) => a.procedure - b.procedure || a.step - b.step);
const kernelTime = sum(report.kernel_list, (k) => k.ms ?? 0);
const slowestKernel = largest(report.kernel_list, (k) => k.ms ?? 0);

const isFused = (node) => node.op.startsWith("fused") && node.regions.length > 0;
const isToken = (value) => value.type === "token";

function kindOf(name, fuses, controls) {
  if (/^(matmul|conv|fused_product)/.test(name)) return "product";
  return fuses || name.includes("adam") ? "fused" : controls ? "control" : "plain";
}

// "mul ×3, add", in order of first appearance.
function tally(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, n]) => (n > 1 ? `${name} ×${n}` : name)).join(", ");
}

// Replaces the numbers of values by the values themselves.
function linkRegion(graph, region, title) {
  const define = (value, node) => {
    graph.values.set(value.value, Object.assign(value, { node, region, users: [] }));
  };
  Object.assign(region, { graph, title });
  graph.regions.push(region);
  for (const param of region.params) define(param, null);
  for (const node of region.nodes) {
    Object.assign(node, { region, regions: node.regions ?? [], reads: [], writes: [], steps: [] });
    graph.nodes.push(node);
    node.inputs = node.inputs.map((number) => graph.values.get(number));
    for (const input of new Set(node.inputs)) input.users.push(node);
    for (const output of node.outputs) define(output, node);
    node.regions.forEach((inner, i) => {
      inner.owner = node;
      const branch = node.regions.length > 1 ? `, branch ${i}` : "";
      linkRegion(graph, inner, `${title} › ${node.op} %${node.outputs[0]?.value}${branch}`);
    });
  }
  region.results = region.results.map((number) => graph.values.get(number));
}

// The value whose bytes this one is.
function behindReshapes(value) {
  while (value.node?.op === "reshape") value = value.node.inputs[0];
  return value;
}

// The name of the variable that a value is, or was read from.
function variableOf(value) {
  const { node, variable } = behindReshapes(value);
  return node?.op === "read" ? node.inputs[1].variable : variable;
}

// A minor node is not drawn unless asked for. What it says is written on its neighbours.
function describe(node) {
  const fused = isFused(node);
  node.parts = fused ? node.regions.flatMap((r) => r.nodes.map((part) => part.op)) : [];
  node.kind = kindOf(node.op, fused, node.regions.length || node.name !== undefined);
  node.minor = ["constant", "read", "reshape"].includes(node.op);
  node.reads = [...new Set(node.inputs.map(variableOf))].filter((name) => name !== undefined);
  if (node.op !== "assign") return;
  const maker = behindReshapes(node.inputs[2]).node;
  node.minor = maker?.region === node.region && !maker.minor;
  if (node.minor) maker.writes.push(node.inputs[1].variable);
}

function linkGraph(bodies) {
  const graph = { bodies, regions: [], nodes: [], values: new Map() };
  bodies.forEach((body, i) =>
    linkRegion(graph, body, i ? `@${i - 1} ${nameText(body.name)}` : "main"),
  );
  for (const { name, value } of report.variables) {
    const param = bodies[0].params[value];
    if (param) param.variable = nameText(name);
  }
  graph.nodes.forEach(describe);
  return graph;
}

// The regions that a node holds or calls.
function regionsOf(node) {
  const callee = /callee=@(\d+)/.exec(node.attrs ?? "");
  return callee ? [node.region.graph.bodies[Number(callee[1]) + 1]] : node.regions;
}

const graphs = report.before && {
  before: linkGraph(report.before),
  after: linkGraph(report.after),
};

function linkSteps() {
  const nodes = new Map(graphs?.after.nodes.map((node) => [node.id, node]));
  steps.forEach((step, order) => {
    const node = nodes.get(step.node);
    Object.assign(step, { order, node, kind: kindOf(step.name, step.fused?.length, step.runs) });
    if (!node) return;
    node.steps.push(step); // Under a memory budget, it may run more than once.
    node.step ??= step;
  });
}
linkSteps();
