// Gives node a WebGPU device with a browser's default limits: npm install webgpu

import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// Unlike `import`, this also searches NODE_PATH.
const dawn = await import(pathToFileURL(createRequire(import.meta.url).resolve("webgpu")));
Object.assign(globalThis, dawn.globals);

export const gpu = dawn.create([]); // Its devices work only while it is alive.
const adapter = await gpu.requestAdapter();
if (!adapter) throw new Error("Dawn finds no adapter; install a driver for Vulkan");
export const device = await adapter.requestDevice();
