// node examples/export/main.mjs build

import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { device } from "./dawn.mjs";
import { load } from "./webgpu_host.mjs";

const nearest = await load(device, "nearest.json", (file) => readFile(join(process.argv[2], file)));
const { point, distance } = await nearest({
  points: { shape: [3, 2], data: Float32Array.of(0, 0, 10, 0, 0, 10) },
  queries: { shape: [2, 2], data: Float32Array.of(3, 4, 10, 2) },
});
const distances = new Float32Array(distance.data);
new BigInt64Array(point.data).forEach((found, query) => {
  console.log(`query ${query} is ${+distances[query].toFixed(5)} from point ${found}`);
});
device.destroy();
