// What all views share. Text from the model only ever becomes text nodes.
"use strict";

const model = JSON.parse(document.getElementById("contents").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else if (name === "colour" || name === "size") node.style.setProperty(`--${name}`, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...children) => html("p", { class: "note" }, children);

/** A row of tabs and their panels. A panel is made when it is first shown. */
function tabs(makers, first, onShow = () => {}) {
  const panels = new Map();
  const buttons = Object.keys(makers).map((name) =>
    html("button", { role: "tab", onclick: () => show(name) }, name));
  const row = html("div", { class: "tabs", role: "tablist" }, buttons);
  function show(name) {
    if (!panels.has(name)) {
      panels.set(name, html("div", { class: "panel", role: "tabpanel" }, makers[name]()));
      row.after(panels.get(name));
    }
    for (const [each, panel] of panels) panel.hidden = each !== name;
    for (const each of buttons) each.setAttribute("aria-selected", each.textContent === name);
    onShow(name);
  }
  const fragment = new DocumentFragment();
  fragment.append(row);
  show(first in makers ? first : Object.keys(makers)[0]);
  return fragment;
}

const marked = new Map(model.kernels.map((kernel) => [kernel.id, []]));
let chosen = null;

/** The node gets the class `chosen` whenever one of these kernels is. */
function following(ids, node) {
  for (const id of ids) marked.get(id).push(node);
  node.classList.toggle("chosen", ids.includes(chosen));
  return node;
}

function markChosen(id) {
  for (const node of marked.get(chosen) ?? []) node.classList.remove("chosen");
  for (const node of marked.get(id)) node.classList.add("chosen");
  chosen = id;
}

const COLOURS = {
  matmul: "#3b7ddd", convolution: "#12a08f", attention: "#a356d6", reduction: "#e08a1e",
  window: "#c9538b", elementwise: "#6b9e2a", other: "#858e9b",
};
const family = (kernel) => Object.keys(COLOURS).find((x) => kernel.pattern.startsWith(x)) ?? "other";
const colourOf = (kernel) => COLOURS[family(kernel)];

function legend() {
  const present = new Set(model.kernels.map(family));
  return html("p", { class: "note legend" },
    [...present].map((name) => html("span", { colour: COLOURS[name] }, name)));
}

function scaled(value, base, units) {
  let step = 0;
  for (; value >= base && step < units.length - 1; step++) value /= base;
  return `${+value.toPrecision(value >= 1000 ? 4 : 3)} ${units[step]}`;
}
const bytes = (size) => scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const duration = (seconds) => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
const times = (ratio) => `${ratio.toFixed(2)}×`;
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

const TOKENS = new RegExp([
  /(?<string>"(?:[^"\\\n]|\\.)*")/,
  /(?<comment>(?:^|(?<=\s))(?:[#;]|\/\/(?<!\S\s\/\/))\s.*)/,
  /(?<value>[%@$][\w.$-]+)/,
  /(?<operation>\b(?:graph|nest|kernel|scf|func|stablehlo)\.\w+|\b(?:fn|graph|const|return|for|if|else|import)\b)/,
  /(?<number>(?<![\w.])\d[\w.]*)/,
].map((each) => each.source).join("|"), "gm");
const LONGEST_COLOURED = 200_000;

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const match of text.length > LONGEST_COLOURED ? [] : text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(end, match.index), html("span", { class: kind }, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}
