// Lays a region out in rows from the top down, in about linear time.
//
// A training step has hundreds of edges from its forward pass to its backward pass. Lanes for them
// would spread the boxes too far apart to read, so only short edges have a say in where boxes go.

const BOX_WIDTH = 196,
  LINE_HEIGHT = 14,
  BOX_PADDING = 7,
  COLUMN = BOX_WIDTH + 20,
  ROW_GAP = 26;
const WIDEST_ROW = 8,
  LONGEST_SHORT_EDGE = 5,
  LINE_LENGTH = 29;

const CENTRING = 0.75;

// At most `most` lines, broken after commas.
function wrap(text, most) {
  const lines = [];
  for (const part of text.split(/(?<=,) /)) {
    const joined = `${lines.at(-1)} ${part}`;
    if (lines.length && (joined.length <= LINE_LENGTH || lines.length === most))
      lines[lines.length - 1] = joined;
    else if (part) lines.push(part);
  }
  return lines;
}

function linesOf(node) {
  const some = (sign, names) =>
    names.slice(0, 1).map((name) => `${sign} ${name}${names[1] ? ` +${names.length - 1}` : ""}`);
  const types = node.outputs.filter((value) => !isToken(value)).map((value) => value.type);
  const reads = node.reads.filter((name) => !node.writes.includes(name));
  return [
    ...(node.name === undefined ? [] : [[nameText(node.name), "ink"]]),
    ...wrap(tally(node.parts), 3).map((text) => [text, "ink"]),
    ...(node.op === "constant" ? [[node.attrs.replace(/.*{/, "{"), "ink"]] : []),
    ...(node.steps.length > 1 ? [[`computed ${node.steps.length} times`, "heat"]] : []),
    ...some("←", reads).map((text) => [text, "data"]),
    ...some("→", node.writes).map((text) => [text, "data"]),
    ...wrap(tally(types), 2).map((text) => [text, "faint"]),
  ];
}

// A box stands for its `subject`, which is a node or a value. Each comes after those that it reads.
function boxesOf(region, unfolded) {
  const boxes = [],
    bySubject = new Map();
  const add = (subject, title, kind, lines) => {
    const height = 2 * BOX_PADDING + LINE_HEIGHT * (1 + lines.length);
    boxes.push({ subject, title, kind, lines, height, above: [], below: [], x: 0 });
    return boxes.at(-1);
  };
  const inputBox = (value) => {
    const title =
      value.variable ?? `${value.region === region ? "input" : "outer"} %${value.value}`;
    if (!bySubject.has(value))
      bySubject.set(value, add(value, title, "data", [[value.type, "faint"]]));
    return bySubject.get(value);
  };
  const sourceOf = (value) => {
    if (!unfolded) value = behindReshapes(value);
    if (!unfolded && (isToken(value) || value.node?.minor || value.variable !== undefined))
      return null;
    return bySubject.get(value.node) ?? inputBox(value);
  };
  const join = (sources, box) => {
    box.above = [...new Set(sources)].filter(Boolean);
    for (const source of box.above) source.below.push(box);
    return box;
  };
  for (const node of region.nodes.filter((each) => unfolded || !each.minor)) {
    const sources = node.inputs.map(sourceOf);
    bySubject.set(
      node,
      join(sources, add(node, node.step?.name ?? node.op, node.kind, linesOf(node))),
    );
  }
  region.results.forEach((value, i) => {
    if (!isToken(value))
      join([sourceOf(value)], add(value, `result ${i}`, "data", [[value.type, "faint"]]));
  });
  return { boxes, bySubject };
}

// A box sinks to its first reader, so that a side chain sits beside its use. It stays high if that
// reader gathers from all over, as a merged update of parameters does. Wide rows are split.
function rowsOf(boxes) {
  for (const box of boxes) box.row = largest(box.above, (source) => source.row + 1);
  for (const box of [...boxes].reverse()) {
    const reader = box.below.reduce((a, b) => (b.row < a.row ? b : a), box.below[0]);
    if (reader && (reader.above.length <= WIDEST_ROW || !box.above.length))
      box.row = reader.row - 1;
  }
  const ranks = [],
    rows = [];
  for (const box of boxes) (ranks[box.row] ??= []).push(box);
  ranks.forEach((rank) => {
    for (let i = 0; i < rank.length; i += WIDEST_ROW) rows.push(rank.slice(i, i + WIDEST_ROW));
  });
  rows.forEach((row, i) => row.forEach((box) => (box.row = i)));
  return rows;
}

const isShort = (from, to) => Math.abs(to.row - from.row) <= LONGEST_SHORT_EDGE;

// Moves each box towards the mean of its neighbours, and a little towards the middle. Boxes that
// would overlap form a run, which sits at the mean of their wishes.
function placeRow(row, side) {
  for (const box of row) {
    const near = box[side].filter((other) => isShort(box, other));
    box.x = near.length ? (CENTRING * sum(near, (other) => other.x)) / near.length : box.x;
  }
  row.sort((a, b) => a.x - b.x);
  const runs = [];
  row.forEach((box, i) => {
    const run = { count: 1, total: box.x - i * COLUMN };
    while (runs.length && runs.at(-1).total / runs.at(-1).count > run.total / run.count) {
      const last = runs.pop();
      run.count += last.count;
      run.total += last.total;
    }
    runs.push(run);
  });
  let i = 0;
  for (const { count, total } of runs)
    for (const end = i + count; i < end; i++) row[i].x = total / count + i * COLUMN;
}

// A box's x is its middle, and its y its top.
function layOut(region, unfolded) {
  const { boxes, bySubject } = boxesOf(region, unfolded);
  const rows = rowsOf(boxes),
    upwards = [...rows].reverse();
  for (const side of ["above", "below", "above", "below", "above"])
    for (const row of side === "above" ? rows : upwards) placeRow(row, side);
  let height = 0;
  for (const row of rows) {
    const tallest = largest(row, (box) => box.height);
    for (const box of row) box.y = height + (tallest - box.height) / 2;
    height += tallest + ROW_GAP;
  }
  return { boxes, bySubject, height, width: 2 * largest(boxes, (box) => Math.abs(box.x)) + COLUMN };
}
