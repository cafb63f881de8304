// The panel at the side, on whatever was chosen last: a node, a value or a step with no node.

let chosen = null;

function choose(subject) {
  chosen = subject ?? null;
  const describer = !chosen ? guide : chosen.op ? aboutNode : chosen.users ? aboutValue : aboutStep;
  fill(byId("details"), describer(chosen));
  redraw();
}

const paragraph = (...parts) => element("p", {}, parts);
const listOf = (items) =>
  element(
    "ul",
    {},
    items.map((item) => element("li", {}, item)),
  );
const section = (title, items) => items.length > 0 && [heading(title), listOf(items)];

function guide() {
  const slowest = report.timed_runs
    ? [...report.kernel_list].sort((a, b) => b.ms - a.ms).slice(0, 10)
    : [];
  const line = (step) => [
    dot(step.kind),
    link(`${step.name} ${step.outputs[0] ?? ""}`, () =>
      step.node ? reveal(step.node) : choose(step),
    ),
    faint(` ${timeText(step.ms)}`),
  ];
  return [
    heading("Click a node or a kernel"),
    paragraph(faint("Drag or scroll to move, and hold Ctrl to zoom.")),
    paragraph(faint("Double-click a group, a region or a call to go inside.")),
    listOf([...KINDS].map(([kind, meaning]) => [dot(kind), meaning])),
    paragraph(
      faint("← reads a variable, and → assigns one. A faint curve carries a value a long way."),
    ),
    section("Slowest kernels", slowest.map(line)),
  ];
}

function stepFacts(step) {
  const place = `Step ${step.step} of ${procedureTitle(step.procedure)}`;
  const first = paragraph(`${place}, with ${bytesText(step.live_bytes)} in use.`);
  if (step.ms === undefined) return first;
  const calls = `${countText(step.calls)} ${step.calls === 1 ? "call" : "calls"}`;
  const share = shareText(step.ms / kernelTime);
  return [first, paragraph(`${timeText(step.ms)} in ${calls}: ${share} of all kernels' time.`)];
}

function aboutStep(step) {
  return [
    heading(dot(step.kind), step.name),
    stepFacts(step),
    section("Fused", (step.fused ?? []).map(code)),
    section("Inputs", step.inputs.map(code)),
    section("Outputs", step.outputs.map(code)),
  ];
}

const nodeLink = (node) => link(node.step?.name ?? node.op, () => reveal(node));

function inputLine(value) {
  const maker = behindReshapes(value).node,
    variable = variableOf(value);
  const origin =
    variable ??
    (maker?.op === "constant" ? faint(maker.attrs.replace(/.*{/, "{")) : maker && nodeLink(maker));
  return [code(`%${value.value} ${value.type} `), origin];
}

function usersOf(value) {
  return value.users.flatMap((user) => (user.op === "reshape" ? usersOf(user.outputs[0]) : [user]));
}

function outputLine(value) {
  const name = (user) => (user.op === "assign" ? `→ ${user.inputs[1].variable}` : nodeLink(user));
  const users = isToken(value) ? value.users.map(nodeLink) : usersOf(value).map(name);
  return [code(`%${value.value} ${value.type} `), users.map((user, i) => [i > 0 && ", ", user])];
}

function regionText(region) {
  const names = (values) => values.map(({ value }) => `%${value}`);
  const line = (node) => {
    const operands = [...names(node.inputs), ...(node.attrs ? [node.attrs] : [])];
    return `${names(node.outputs).join(", ")} = ${node.op}(${operands.join(", ")})`;
  };
  return [
    `(${names(region.params).join(", ")})`,
    ...region.nodes.map(line),
    `return ${names(region.results).join(", ")}`,
  ].join("\n");
}

function aboutNode(node) {
  const enter = (region) => {
    reveal(node);
    showRegion(region);
  };
  const owner = node.region.owner;
  return [
    heading(
      dot(node.kind),
      node.step?.name ?? node.op,
      node.name !== undefined && ` ${nameText(node.name)}`,
    ),
    node.attrs && paragraph(code(node.attrs)),
    node.steps.map(stepFacts),
    listOf([
      link("Show it in the graph", () => reveal(node)),
      ...regionsOf(node).map((region) => link(`Go into ${region.title}`, () => enter(region))),
      ...(owner ? [link(`Go out to its ${owner.op}`, () => reveal(owner))] : []),
    ]),
    isFused(node) && [
      heading(`Fused: ${node.parts.length}`),
      node.regions.map((region) => element("pre", {}, regionText(region))),
    ],
    section("Inputs", node.inputs.map(inputLine)),
    section("Outputs, and what reads them", node.outputs.map(outputLine)),
  ];
}

function aboutValue(value) {
  return [
    heading(dot("data"), value.variable ?? `%${value.value}`),
    section("From", value.node ? [inputLine(value)] : []),
    section("Read by", [outputLine(value)]),
  ];
}
