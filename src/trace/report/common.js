// The data, and what all parts of the page use. Names from a trace only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const summary = data.summary;
const digits = new TextEncoder().encode(byId("series").textContent);
byId("series").remove();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Unpacks a series of report.c's into an array for each field. `fields` says which are steps from the row before.
function unpack({ at, rows }, fields) {
  const FIRST_CHARACTER = 61, LAST_DIGITS = 34, MORE_DIGITS = 32;
  const steps = Object.values(fields), columns = steps.map(() => new Float64Array(rows));
  for (let row = 0; row < rows; row++) {
    for (let field = 0; field < columns.length; field++) {
      let value = 0, scale = 1, digit;
      for (; (digit = digits[at++] - FIRST_CHARACTER) >= LAST_DIGITS; scale *= MORE_DIGITS) value += (digit - LAST_DIGITS) * scale;
      value += digit * scale;
      if (steps[field]) value = (row ? columns[field][row - 1] : 0) + (value & 1 ? -(value + 1) / 2 : value / 2);
      columns[field][row] = value;
    }
  }
  return Object.fromEntries(Object.keys(fields).map((field, i) => [field, columns[i]]));
}

// The index of the last value that is at most `value`, or -1.
function lastAtMost(values, value) {
  let low = -1;
  for (let high = values.length; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${value.toFixed(!unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[unit]}`.trim();
}

const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const seconds = (value) => duration(value * 1e9);
const size = (bytes) => scaled(bytes, 1024, ["bytes", "KiB", "MiB", "GiB", "TiB"]);
const count = (number) => number.toLocaleString("en");
const counted = (number, one, many = one + "s") => `${count(number)} ${number === 1 ? one : many}`;
const percent = (share) => `${Math.round(100 * (share || 0))} %`;

const PALETTE = ["#3b78c3", "#f0932b", "#2fa37a", "#9467c8", "#e5c229", "#46b8d8", "#e0709f", "#8a6a4b", "#8fbf3f",
                 "#27508c", "#b8601a", "#1b6e55", "#c4a5e8", "#a3902a", "#9ad0e8", "#8f3565"];
const KIND_COLOURS = { read: "#66788f", submit: "#bcc6d3", write: "#333f50", load: "#b59f7d", compile: "#a8805c",
                       wait: "#e6d3c0", failed: "#d62728", skipped: "#bcc6d3", merge: "#7d6f9c", transfer: "#66788f", mark: "#1d2733",
                       chore: "#8794a6", checkpoint: "#1b6e55", launch: "#8f3565", allocate: "#b8601a" };
const isWorker = (node) => node.kind === "factory" || node.kind === "command";
const slowestFirst = data.nodes.filter(isWorker).sort((a, b) => b.seconds - a.seconds);
const workerColours = new Map(slowestFirst.map((node, i) => [node.name, PALETTE[i % PALETTE.length]]));
const makerOf = new Map(data.nodes.flatMap((node) => node.makes.map((table) => [table, node])).reverse());

// A table has the colour of its maker.
function colourOf(kind, name) {
  if (kind === "transfer") return workerColours.get(makerOf.get(name)?.name) ?? KIND_COLOURS.transfer;
  const work = { source: "read", sink: "write", condition: "load" }[kind] ?? kind;
  return KIND_COLOURS[work] ?? workerColours.get(name);
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("p", "", line)));
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}
