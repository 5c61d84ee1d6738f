// What each pass did to the IR.

const RUNS_AT_A_TIME = 400;

function linesIn(pass, kind) {
  const runs = pass.changes.filter(([each]) => each === kind);
  return runs.reduce((total, [, text]) => total + text.split("\n").length, 0);
}

function drawRuns(runs, first = 0) {
  const shown = runs.slice(first, first + RUNS_AT_A_TIME).map(([kind, text]) =>
    html("pre", { class: `${kind} wrapped` }, kind === "skipped" ? `${count(+text, "line")} unchanged` : text));
  if (first + RUNS_AT_A_TIME >= runs.length) return shown;
  const onclick = () => more.replaceWith(...drawRuns(runs, first + RUNS_AT_A_TIME));
  const more = note(html("button", { class: "link", onclick }, "Show more"));
  return [...shown, more];
}

function passesView() {
  const pane = html("div");
  const buttons = model.passes.map((pass, n) => {
    const change = pass.changes.length && `+${linesIn(pass, "added")} −${linesIn(pass, "removed")}`;
    return html("button", { class: change ? "" : "idle", onclick: () => show(n) },
      pass.name, change && html("small", {}, change));
  });
  function show(n) {
    const pass = model.passes[n];
    buttons.forEach((button, each) => button.classList.toggle("chosen", each === n));
    pane.replaceChildren(
      note(`${pass.name} took ${duration(pass.seconds)}. Nodes fused: ${pass.nodes_fused}, ` +
        `modified: ${pass.nodes_modified}, removed: ${pass.nodes_removed}.`),
      ...(pass.changes.length ? drawRuns(pass.changes) : [note("It changed nothing.")]));
    pane.scrollTo(0, 0);
  }
  show(Math.max(0, model.passes.findIndex((pass) => pass.nodes_fused)));
  return html("div", { class: "passes" }, html("nav", {}, buttons), pane);
}
