// The source operations, with a frame round those of each kernel.

const LETTER = 6.7, NODE_HEIGHT = 20, PADDING = 10, HEADING = 26, LONGEST_LABEL = 28;

function labelled(name, reads, title) {
  const label = name.length > LONGEST_LABEL ? `…${name.slice(1 - LONGEST_LABEL)}` : name;
  return { label, title, reads, width: label.length * LETTER + 14, height: NODE_HEIGHT };
}

const placed = (box) => `translate(${box.x - box.width / 2},${box.y})`;

function drawNode(box) {
  const { width, height, isEnd } = box;
  return svg("g", { class: isEnd ? "node end" : "node", transform: placed(box) },
    svg("title", {}, box.title),
    svg("rect", { width, height, rx: isEnd ? height / 2 : 3 }),
    svg("text", { x: width / 2, y: height / 2 }, box.label));
}

function groupBox(kernel, reads) {
  const nodes = kernel.nodes.map((node) => labelled(node.name, node.reads, node.at));
  const inner = layOut(nodes, 10, 12);
  const heading = `${kernel.id}  ${kernel.pattern}`;
  const width = Math.max(inner.width, heading.length * 7.5) + 2 * PADDING;
  return { kernel, nodes, inner, heading, reads, width, height: HEADING + inner.height + PADDING };
}

function drawGroup(box) {
  const { kernel, inner, width, height } = box;
  const attributes = { class: "group", transform: placed(box), colour: colourOf(kernel) };
  return following([kernel.id], svg("g", { ...attributes, onclick: () => choose(kernel.id) },
    svg("title", {}, kernel.name),
    svg("rect", { width, height, rx: 7 }),
    svg("text", { x: PADDING, y: 17 }, box.heading),
    svg("g", { transform: `translate(${(width - inner.width) / 2},${HEADING})` },
      svg("path", { class: "edge inner", d: inner.edges }),
      box.nodes.map(drawNode))));
}

function graphView() {
  const end = (name) => (reads) => ({ ...labelled(name, reads, name), isEnd: true });
  const group = (kernel) => (reads) => groupBox(kernel, reads);
  const makers = [...model.inputs.map(end), ...model.kernels.map(group), ...model.outputs.map(end)];
  const boxes = makers.map((make, n) => make(model.reads[n]));

  const { width, height, edges } = layOut(boxes, 18, 26);
  const viewBox = `-16 -4 ${width + 32} ${height + 8}`;
  return [
    note("Each frame is a kernel, and holds the source operations that are fused into it."),
    svg("svg", { class: "graph", size: `${width + 32}px`, viewBox },
      svg("path", { class: "edge", d: edges }),
      boxes.map((box) => (box.kernel ? drawGroup(box) : drawNode(box)))),
  ];
}
