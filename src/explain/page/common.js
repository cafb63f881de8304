// What every view uses. Text from the report reaches the page only as text nodes or on a canvas.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);

// element("p", { className: "faint" }, "text", child). It leaves out children that are false.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, children);
  return made;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) parent.append(child);
}

const faint = (text) => element("span", { className: "faint" }, text);
const code = (text) => element("span", { className: "code" }, text);
const heading = (...parts) => element("h2", {}, parts);
const link = (text, onclick) => element("button", { className: "link", onclick }, text);

function dot(kind) {
  return element("span", { className: "dot", style: `background: var(--${kind})` });
}

function bar(share) {
  const filled = element("div", { style: `width: ${100 * share || 0}%` });
  return element("div", { className: "bar" }, filled);
}

// A column is [title, function from an item to its cell, class]. `choose` makes rows clickable.
function table(columns, items, choose) {
  const cell = (tag, className = "", content) => element(tag, { className }, content);
  const rows = items.map((item) => {
    const row = element(
      "tr",
      {},
      columns.map(([, get, kind]) => cell("td", kind, get(item))),
    );
    if (!choose) return row;
    row.tabIndex = 0;
    row.onclick = () => {
      row.parentNode.querySelector(".chosen")?.classList.remove("chosen");
      row.classList.add("chosen");
      choose(item);
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    return row;
  });
  const titles = element(
    "tr",
    {},
    columns.map(([title, , kind]) => cell("th", kind, title)),
  );
  return element("table", {}, element("thead", {}, titles), element("tbody", {}, rows));
}

const sum = (items, get) => items.reduce((total, item) => total + get(item), 0);
const largest = (items, get) => items.reduce((most, item) => Math.max(most, get(item)), 0);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

const rounded = (x) => Number(x.toPrecision(3)).toLocaleString("en");
const countText = (n) => n.toLocaleString("en");
const shareText = (share) => `${(100 * share || 0).toFixed(1)}%`;

function timeText(ms) {
  if (ms >= 1000) return `${rounded(ms / 1000)} s`;
  return ms >= 1 ? `${rounded(ms)} ms` : `${rounded(ms * 1000)} µs`;
}

function bytesText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  return `${rounded(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Control characters, and those that reorder the text around them, show as escapes.
function nameText(name) {
  const escape = (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escape);
}

// The style sheet's colours, for canvases.
const colors = {};

function readColors() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["paper", "line", "ink", "faint", "accent", "heat", "found", ...KINDS.keys()])
    colors[name] = style.getPropertyValue(`--${name}`).trim();
}

// Clears a canvas, and returns its context in CSS pixels.
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
