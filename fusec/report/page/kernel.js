// The chosen kernel: its facts, and its text at every level.

let shownLevel = "fused";

/** `peers` are the kernels of the line that was clicked. */
function choose(id, peers = []) {
  markChosen(id);
  const kernel = model.kernels[id];
  const step = (to, label) => to in model.kernels &&
    html("button", { class: "link", onclick: () => visit(to) }, label);
  document.getElementById("kernel").replaceChildren(
    html("div", { class: "facts" },
      html("nav", {}, step(id - 1, "Previous"), step(id + 1, "Next")),
      html("h2", {}, `Kernel ${id}: ${kernel.name}`, html("small", {}, kernel.pattern)),
      html("dl", {}, facts(kernel, peers).filter(([, value]) => value).map(([name, value]) =>
        [html("dt", {}, name), html("dd", {}, value)]))),
    tabs(levels(kernel), shownLevel, (name) => { shownLevel = name; }));
}

/** Brings the chosen kernel's group, or its first line, into view. */
function reveal() {
  const panel = document.querySelector("main > .panel:not([hidden])");
  panel?.querySelector(".group.chosen, .line.chosen")?.scrollIntoView({ block: "nearest" });
}

function visit(id) {
  choose(id);
  reveal();
}

function facts(kernel, peers) {
  const chip = (id) =>
    html("button", { class: id === kernel.id ? "chip chosen" : "chip", onclick: () => choose(id, peers) }, String(id));
  const link = (id) => html("button", { class: "link", onclick: () => visit(id) }, `kernel ${id}`);
  const boundary = ({ kernel: other, tensors, reason }) =>
    html("div", {}, "With ", link(other), tensors.length && `, at ${tensors.join(", ")}`, `: ${reason}.`);
  const gain = (seconds, speedup) => duration(seconds) + (speedup ? `, ${times(speedup)} as fast as at -O0` : "");
  const parts = kernel.schedule?.split("; ");
  return [
    ["This line is in", peers.length > 1 && peers.map(chip)],
    ["Operations", kernel.operations.map((each) => each.name).join(", ")],
    ["Inputs", kernel.inputs.join(", ")],
    ["Outputs", kernel.outputs.join(", ")],
    ["Schedule", parts && html("details", {}, html("summary", {}, kernel.schedule), parts.map((x) => html("div", {}, x)))],
    ["Declined", kernel.declined.length && kernel.declined.map((x) => html("div", {}, x))],
    ["Estimate", kernel.bound && `${gain(kernel.estimated_seconds, kernel.estimated_speedup)}, bound by ${kernel.bound}`],
    ["Measured", kernel.seconds !== undefined && gain(kernel.seconds, kernel.speedup)],
    ["Saves", kernel.bound && bytes(kernel.memory_savings)],
    ["Not fused", kernel.boundaries.length && kernel.boundaries.map(boundary)],
  ];
}

function levels(kernel) {
  const panel = (name, text) => () => text
    ? html("pre", { class: name === "graph" || name === "fused" ? "wrapped" : "" }, coloured(text))
    : note("It has nothing at this level.");
  return Object.fromEntries(Object.entries(kernel.levels).map(([name, n]) => [name, panel(name, model.texts[n])]));
}
