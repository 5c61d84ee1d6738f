// Lays out a directed graph in ranks, from the top down.

/**
 * Takes boxes {width, height, reads}, where `reads` holds the positions of earlier boxes, and sets
 * the `x` of each one's middle and the `y` of its top. Returns the whole size, and the edges as an
 * SVG path. A result that is read many ranks later keeps one lane, whatever the number of readers.
 */
function layOut(boxes, gapX, gapY) {
  const readers = boxes.map(() => []);
  for (const box of boxes) {
    box.rank = largest(box.reads.map((n) => boxes[n].rank + 1));
    for (const n of box.reads) readers[n].push(box);
  }
  // A box sinks to just above its first reader, where that lengthens no more edges than it shortens.
  for (let n = boxes.length - 1; n >= 0; n--) {
    if (readers[n].length >= Math.max(1, boxes[n].reads.length)) {
      boxes[n].rank = readers[n].reduce((low, each) => Math.min(low, each.rank), Infinity) - 1;
    }
  }

  const ranks = Array.from({ length: largest(boxes.map((box) => box.rank)) + 1 }, () => []);
  const lanes = boxes.map((box, n) => {
    const lane = [box];
    box.above = [];
    ranks[box.rank].push(box);
    for (let rank = box.rank + 1; rank < largest(readers[n].map((x) => x.rank)); rank++) {
      lane.push({ width: 0, height: 0, above: [lane.at(-1)], isLane: true });
      ranks[rank].push(lane.at(-1));
    }
    return lane;
  });
  for (const box of boxes) box.above = box.reads.map((n) => lanes[n][box.rank - boxes[n].rank - 1]);

  let top = 0;
  for (const rank of ranks) {
    spread(rank, gapX);
    const height = largest(rank.map((each) => each.height));
    for (const each of rank) Object.assign(each, { y: top, end: top + height });
    top += height + gapY;
  }
  const all = ranks.flat();
  const left = all.reduce((low, each) => Math.min(low, each.x - each.width / 2), Infinity);
  for (const each of all) each.x -= left;
  const edges = all.flatMap((to) => to.above.map((from) => curve(from, to)));
  const width = largest(all.map((each) => each.x + each.width / 2));
  return { width, height: Math.max(0, top - gapY), edges: edges.join("") };
}

/** Orders a rank by the positions of what each reads, and centres it. */
function spread(rank, gap) {
  for (const each of rank) {
    const sum = each.above.reduce((total, above) => total + above.x, 0);
    each.wanted = each.above.length ? sum / each.above.length : Infinity;
  }
  rank.sort((a, b) => (a.wanted > b.wanted) - (a.wanted < b.wanted));
  let right = 0;
  rank.forEach((each, n) => {
    const space = n === 0 ? 0 : each.isLane && rank[n - 1].isLane ? gap / 2 : gap;
    each.x = right + space + each.width / 2;
    right = each.x + each.width / 2;
  });
  for (const each of rank) each.x -= right / 2;
}

function curve(from, to) {
  const middle = (from.end + to.y) / 2;
  const bend = `C${from.x},${middle} ${to.x},${middle} ${to.x},${to.y}`;
  return `M${from.x},${from.y + from.height}V${from.end}${bend}`;
}
