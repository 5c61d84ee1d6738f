// The roofline plot, and the arena over time.

const PLOT = { left: 72, right: 680, top: 14, bottom: 470 };

const linear = (low, high, from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

/** Each axis has a title, a function that places a value, and ticks with their labels. */
function chart(x, y, marks) {
  const { left, right, top, bottom } = PLOT;
  const text = (attributes, label) => svg("text", { class: "faint", ...attributes }, label);
  return svg("svg", { class: "chart", viewBox: `0 0 ${right + 24} ${bottom + 46}` },
    x.ticks.map(([value, label]) => [
      svg("path", { class: "grid", d: `M${x.place(value)},${top}V${bottom}` }),
      text({ x: x.place(value), y: bottom + 17, "text-anchor": "middle" }, label)]),
    y.ticks.map(([value, label]) => [
      svg("path", { class: "grid", d: `M${left},${y.place(value)}H${right}` }),
      text({ x: left - 7, y: y.place(value) + 4, "text-anchor": "end" }, label)]),
    text({ x: (left + right) / 2, y: bottom + 39, "text-anchor": "middle" }, x.title),
    text({ transform: `translate(11,${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, y.title),
    marks);
}

function decades(title, values, from, to) {
  const low = Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b))) - 0.05);
  const high = Math.ceil(Math.log10(largest(values)) + 0.05);
  const powers = Array.from({ length: high - low + 1 }, (_, n) => Number(`1e${low + n}`));
  const place = (value) => linear(low, high, from, to)(Math.log10(value));
  return { title, place, ticks: powers.map((x) => [x, String(x)]), low: powers[0], high: powers.at(-1) };
}

function rooflineView() {
  if (!model.roof) return note("XLA makes the kernels, so there are none to plot.");
  const plotted = model.kernels.filter((kernel) => kernel.flops > 0 && kernel.bytes > 0);
  const dots = plotted.flatMap((kernel) =>
    [["estimated", kernel.estimated_seconds], ["measured", kernel.seconds]]
      .filter(([, seconds]) => seconds > 0)
      .map(([kind, seconds]) => ({ kernel, kind, seconds, x: kernel.flops / kernel.bytes, y: kernel.flops / seconds / 1e9 })));
  const roofs = [["modelled", model.roof], ["measured", model.measuredRoof]]
    .filter(([, roof]) => roof)
    .map(([kind, roof]) => ({ kind, peak: roof.flops_per_second / 1e9, slope: roof.bytes_per_second / 1e9 }));
  const ridges = roofs.map((roof) => roof.peak / roof.slope);
  const x = decades("FLOPs per byte", [...dots.map((dot) => dot.x), ...ridges], PLOT.left, PLOT.right);
  const heights = [...dots.map((dot) => dot.y), ...roofs.map((roof) => roof.peak)];
  const y = decades("GFLOP/s", heights, PLOT.bottom, PLOT.top);
  const longest = largest(dots.map((dot) => dot.seconds));

  const drawRoof = ({ kind, peak, slope }) => {
    const start = Math.max(x.low, y.low / slope);
    const corners = [[start, start * slope], [peak / slope, peak], [x.high, peak]];
    const points = corners.map(([a, b]) => `${x.place(a)},${y.place(b)}`).join(" ");
    return svg("polyline", { class: `roof ${kind}`, points });
  };
  const drawDot = ({ kernel, kind, seconds, ...at }) => following([kernel.id], svg("circle", {
    class: `dot ${kind}`, cx: x.place(at.x), cy: y.place(at.y), r: 3.5 + 7 * Math.sqrt(seconds / longest),
    colour: colourOf(kernel), onclick: () => choose(kernel.id),
  }, svg("title", {}, `${kernel.id} ${kernel.name}: ${duration(seconds)} ${kind}`)));

  const rates = ({ kind, peak, slope }) =>
    `The ${kind === "measured" ? "dashed" : "solid"} roof is ${kind}: ${Math.round(peak)} GFLOP/s and ${Math.round(slope)} GB/s. `;
  const left = model.kernels.length - plotted.length;
  return [
    chart(x, y, [roofs.map(drawRoof), dots.sort((a, b) => b.seconds - a.seconds).map(drawDot)]),
    legend(),
    note(model.measured ? "Rings are estimates, and discs are measured. " : "Rings are estimates; --profile adds measurements. ",
      "A larger one takes longer. ", roofs.map(rates),
      "Caches, Winograd's method and tensor cores can lift a kernel above a roof. ",
      left && `${count(left, "kernel")} with no counted arithmetic ${left === 1 ? "is" : "are"} left out.`),
  ];
}

function multiples(step, end, label) {
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, n) => [n * step, label(n * step)]);
}

function arenaView() {
  if (!model.arena.length) return note("No tensor passes through the arena.");
  const launches = model.kernels.length;
  const size = largest(model.arena.map((tensor) => tensor.offset + tensor.bytes));
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, launches / 10)));
  const step = [1, 2, 5, 10].map((x) => x * magnitude).find((x) => launches / x <= 12);
  const x = {
    title: "Kernel", place: linear(-0.5, launches - 0.5, PLOT.left, PLOT.right),
    ticks: multiples(step, launches - 1, String),
  };
  const y = {
    title: "Offset in the arena", place: linear(0, size, PLOT.bottom, PLOT.top),
    ticks: multiples(2 ** Math.ceil(Math.log2(Math.max(1, size / 8))), size, bytes),
  };
  const live = model.kernels.map(() => 0);
  for (const { first, last, bytes } of model.arena) for (let n = first; n <= last; n++) live[n] += bytes;

  const drawTensor = ({ name, type, first, last, offset, bytes: length }) => following([first], svg("rect", {
    class: "tensor", x: x.place(first - 0.5), width: x.place(last + 1) - x.place(first),
    y: y.place(offset + length), height: Math.max(1, y.place(0) - y.place(length)),
    colour: colourOf(model.kernels[first]), onclick: () => choose(first),
  }, svg("title", {}, `${name}: ${type}, ${bytes(length)}, from kernel ${first} to ${last}`)));
  return [
    chart(x, y, model.arena.map(drawTensor)),
    legend(),
    note("Each block is a tensor, from the kernel that writes it to the last that reads it. ",
      `The arena has ${bytes(model.arenaBytes)}, and at most ${bytes(largest(live))} is in use at once.`),
  ];
}
