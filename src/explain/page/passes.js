// The passes with their IR, the rules, and the variables.

// In pieces, so that the browser lays out only those in sight.
function irPieces(ir) {
  const lines = ir.trimEnd().split("\n"),
    pieces = [];
  for (let i = 0; i < lines.length; i += 200)
    pieces.push(element("pre", {}, lines.slice(i, i + 200).join("\n")));
  return pieces;
}

function showPass(pass) {
  const fired = Object.entries(pass.rules).map(([name, count]) => `${name} ×${count}`);
  const missing = pass.changed ? "The IR was not kept." : "It changed nothing.";
  fill(byId("ir"), [
    heading(`After ${pass.name}`),
    fired.length > 0 && paragraph("Rules: ", faint(fired.join(", "))),
    pass.ir ? irPieces(pass.ir) : paragraph(faint(missing)),
  ]);
  byId("ir").scrollTo(0, 0);
}

function setUpPasses() {
  const slowest = largest(report.passes, (pass) => pass.ms);
  const columns = [
    ["Pass", (pass) => (pass.changed ? pass.name : faint(pass.name))],
    ["Nodes", (pass) => pass.changed && countText(pass.nodes), "number"],
    ["Time", (pass) => timeText(pass.ms), "number"],
    ["", (pass) => bar(pass.ms / slowest)],
  ];
  const { trace_ms, passes_ms, plan_ms } = report;
  fill(byId("pass-table"), [
    heading(
      `Tracing ${timeText(trace_ms)}, passes ${timeText(passes_ms)}, planning ${timeText(plan_ms)}`,
    ),
    table(columns, report.passes, showPass),
  ]);
  byId("pass-table").querySelector("tbody tr").click();
}

function setUpRules() {
  const rules = Object.entries(report.known_passes).flatMap(([pass, names]) =>
    names.map((name) => ({ pass, name, count: report.rules[name] ?? 0 })),
  );
  rules.sort((a, b) => b.count - a.count);
  const ruleColumns = [
    ["Rule", ({ name, count }) => (count ? name : faint(name))],
    ["Pass", ({ pass }) => faint(pass)],
    ["Fired", ({ count }) => count > 0 && countText(count), "number"],
  ];
  const variableColumns = [
    ["Value", ({ value }) => code(`%${value}`), "number"],
    ["Name", ({ name }) => nameText(name)],
    ["Type", ({ type }) => code(type)],
    ["Assigned", ({ assigned }) => assigned && "yes"],
  ];
  fill(byId("rule-table"), [heading("Rules"), table(ruleColumns, rules)]);
  fill(byId("variable-table"), [heading("Variables"), table(variableColumns, report.variables)]);
}
