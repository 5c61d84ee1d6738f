// The model's text. A line that computes something leads to its kernels.

function sourceLine([text, ids], number) {
  const parts = [
    html("span", { class: "place" }, String(number + 1)),
    html("span", ids.length ? { class: "mark", colour: colourOf(model.kernels[ids[0]]) } : { class: "mark" }),
    html("span", {}, coloured(text)),
  ];
  if (!ids.length) return html("div", { class: "line" }, parts);
  const onclick = () => choose(ids.includes(chosen) ? chosen : ids[0], ids);
  return following(ids, html("button", { class: "line", onclick }, parts));
}

function sourceView() {
  return [
    note("Click a marked line to see its kernel at every level. The others compute nothing at run time."),
    model.files.map((file) => [html("h3", {}, file.name), file.lines.map(sourceLine)]),
  ];
}
