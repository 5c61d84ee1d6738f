// Runs what `fusec export -t webgpu` wrote. It needs only the standard WebGPU API.

const LONGEST_ROW = 65535;
const OPERATORS = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => (b ? Math.floor(a / b) : 0),
  mod: (a, b) => (b ? a - b * Math.floor(a / b) : 0),
  min: Math.min,
  max: Math.max,
};

// The value of every size, for inputs of these shapes.
function sizesFor(plan, shapes) {
  const checkShapes = (fits) =>
    plan.inputs.forEach(({ name, shape, declared }, n) => {
      if (!fits(shapes[n], shape)) throw new Error(`${name} must have the shape [${declared}]`);
    });
  checkShapes((given, wanted) => given.length === wanted.length);
  const dims = plan.dims.map(({ input, axis }) => shapes[input][axis]);
  const sizes = [];
  for (const [kind, a, b] of plan.sizes) {
    const size =
      kind === "const" ? a : kind === "dim" ? dims[a] : OPERATORS[kind](sizes[a], sizes[b]);
    if (!Number.isSafeInteger(size)) throw new Error("a size is too large");
    sizes.push(size);
  }
  for (const { nonnegative, message } of plan.requirements) {
    if (sizes[nonnegative] < 0) throw new Error(message);
  }
  checkShapes((given, wanted) => wanted.every((size, axis) => sizes[size] === given[axis]));
  return sizes;
}

async function checked(read, { file, sha256 }) {
  const bytes = await read(file);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  if (Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") !== sha256) {
    throw new Error(`${file} is damaged, or from another export`);
  }
  return bytes;
}

// WebGPU throws nothing when it refuses a command, and the outputs would then be zeros.
async function guarded(device, work) {
  const filters = ["out-of-memory", "validation", "internal"];
  filters.forEach((filter) => device.pushErrorScope(filter));
  let errors;
  try {
    work();
  } finally {
    errors = await Promise.all(filters.map(() => device.popErrorScope()));
  }
  const error = errors.findLast(Boolean);
  if (error) throw new Error(error.message);
}

function createBuffer(device, size, usage, bytes) {
  const buffer = device.createBuffer({ size, usage, mappedAtCreation: Boolean(bytes) });
  if (bytes) {
    const source = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    new Uint8Array(buffer.getMappedRange()).set(source);
    buffer.unmap();
  }
  return buffer;
}

// `read` gives a file's bytes, as a Uint8Array. The result is a function from inputs to outputs,
// both by name and each `{shape, data}`. It takes typed arrays, and gives ArrayBuffers.
export async function load(device, name, read) {
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const plan = JSON.parse(new TextDecoder().decode(await read(name)));
  if (plan.format !== "fusec launch plan" || plan.version !== 1 || plan.target !== "webgpu") {
    throw new Error(`${name} is not a plan of version 1 for WebGPU`);
  }
  const code = new TextDecoder().decode(await checked(read, plan.source));
  const file = await checked(read, plan.weights);
  const pipelines = new Map();
  const weights = [];
  await guarded(device, () => {
    const module = device.createShaderModule({ code });
    for (const entryPoint of new Set(plan.launches.map(({ entry }) => entry))) {
      const compute = { module, entryPoint };
      pipelines.set(entryPoint, device.createComputePipeline({ layout: "auto", compute }));
    }
    plan.buffers.forEach(({ kind, bytes, offset }, n) => {
      if (kind !== "weight") return;
      const [, size] = plan.sizes[bytes];
      weights[n] = createBuffer(device, size, STORAGE, file.subarray(offset, offset + size));
    });
  });

  // Submits a call, and gives copies of the `wanted` buffers that the host can map.
  function submit(sizes, contents, wanted, create) {
    const buffers = plan.buffers.map(
      ({ bytes }, n) => weights[n] ?? create(sizes[bytes], STORAGE | COPY_SRC, contents.get(n)),
    );
    const bound = ({ buffer, block }) => {
      if (!block) return buffers[buffer];
      const numbers = Int32Array.from(block, ({ number }) => sizes[number]);
      return create(16 * Math.ceil(block.length / 4), UNIFORM, numbers);
    };
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const launch of plan.launches.filter(({ tasks }) => sizes[tasks])) {
      const pipeline = pipelines.get(launch.entry);
      const entries = launch.arguments.map((each, binding) => ({
        binding,
        resource: { buffer: bound(each) },
      }));
      const rows = Math.ceil(sizes[launch.tasks] / LONGEST_ROW);
      const layout = pipeline.getBindGroupLayout(0);
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
      pass.dispatchWorkgroups(Math.ceil(sizes[launch.tasks] / rows), rows);
    }
    pass.end();
    const copies = wanted.map((n) => {
      const copy = create(buffers[n].size, MAP_READ | COPY_DST);
      encoder.copyBufferToBuffer(buffers[n], 0, copy, 0, copy.size);
      return copy;
    });
    device.queue.submit([encoder.finish()]);
    return copies;
  }

  return async (inputs) => {
    const sizes = sizesFor(plan, plan.inputs.map(({ name }) => inputs[name].shape));
    const contents = new Map();
    for (const { name, bytes, buffer } of plan.inputs) {
      if (inputs[name].data.byteLength !== sizes[bytes]) {
        throw new Error(`${name} must have ${sizes[bytes]} bytes`);
      }
      contents.set(buffer, inputs[name].data);
    }
    // A new buffer holds zeros, as the status must.
    const wanted = [...plan.outputs, plan.status].filter(Boolean).map(({ buffer }) => buffer);
    const made = [];
    const create = (...details) => made[made.push(createBuffer(device, ...details)) - 1];
    try {
      let copies;
      await guarded(device, () => (copies = submit(sizes, contents, wanted, create)));
      await Promise.all(copies.map((copy) => copy.mapAsync(GPUMapMode.READ)));
      const [failure] = plan.status ? new Int32Array(copies.at(-1).getMappedRange()) : [0];
      if (failure) throw new Error(plan.status.messages[failure - 1]);
      return Object.fromEntries(
        plan.outputs.map(({ name, shape, bytes }, n) => {
          const data = copies[n].getMappedRange().slice(0, sizes[bytes]);
          return [name, { shape: shape.map((size) => sizes[size]), data }];
        }),
      );
    } finally {
      made.forEach((buffer) => buffer.destroy());
    }
  };
}
