// Reads a shader from each line, as a JSON string, and answers with a list of complaints.
const { createInterface } = require("node:readline");
const { pathToFileURL } = require("node:url");

async function complaints(device, code) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  const { messages } = await module.getCompilationInfo();
  for (const [, entryPoint] of code.matchAll(/@workgroup_size\(\d+\)\s+fn (\w+)/g)) {
    device.createComputePipeline({ layout: "auto", compute: { module, entryPoint } });
  }
  const error = await device.popErrorScope();
  return [...messages.map((m) => `line ${m.lineNum}: ${m.message}`), ...(error ? [error.message] : [])];
}

async function main() {
  const { create } = await import(pathToFileURL(require.resolve("webgpu")));
  globalThis.gpu = create(["backend=null"]); // Dawn ends when this is collected.
  const device = await (await gpu.requestAdapter()).requestDevice(); // with the default limits
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await complaints(device, JSON.parse(line))));
  }
  process.exit();
}

main();
