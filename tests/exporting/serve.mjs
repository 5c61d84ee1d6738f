// Answers each line of JSON, which names an export and has its inputs in base64, with the outputs.

import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";

import { device } from "../../examples/export/dawn.mjs";
import { load } from "../../examples/export/webgpu_host.mjs";

const converted = (tensors, convert) =>
  Object.fromEntries(
    Object.entries(tensors).map(([name, x]) => [name, { ...x, data: convert(x.data) }]),
  );

const models = {};
console.log("ready");
for await (const line of createInterface({ input: process.stdin })) {
  const { path, inputs } = JSON.parse(line);
  try {
    models[path] ??= await load(device, basename(path), (x) => readFile(join(dirname(path), x)));
    const outputs = await models[path](converted(inputs, (text) => Buffer.from(text, "base64")));
    const encoded = converted(outputs, (bytes) => Buffer.from(bytes).toString("base64"));
    console.log(JSON.stringify({ outputs: encoded }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
device.destroy();
