// Fills the page.

function summary() {
  const fact = (value, rest) => html("span", {}, html("b", {}, value), rest);
  const timed = (kind, time) => time?.seconds && fact(duration(time.seconds),
    ` ${kind}${time.unfused ? `, ${times(time.unfused / time.seconds)} as fast as -O0` : ""}`);
  return [
    html("h1", {}, model.name),
    fact(count(model.kernels.length, "kernel"), ` from ${count(model.operations, "operation")}, for ${model.platform} at -O${model.optLevel}`),
    timed("estimated", model.estimate),
    timed("measured", model.measured),
    fact(bytes(model.weightBytes), " of weights"),
    fact(bytes(model.arenaBytes), " of arena"),
    model.dims.length && html("span", {}, `at ${model.dims.map((dim) => dim.join("=")).join(", ")} (set with --dim)`),
  ];
}

filled(document.getElementById("summary"), {}, summary());
if (model.kernels.length) choose(0);
const views = { Graph: graphView, Source: sourceView, Passes: passesView, Roofline: rooflineView, Arena: arenaView };
document.getElementById("views").append(tabs(views, "Graph", (name) => {
  document.body.classList.toggle("whole", name === "Passes");
  reveal();
}));
