"""The GPU platforms. The command line's help reads this, so it imports nothing."""

PLATFORMS = {
    "opencl": "OpenCL C, for GPUs and other devices with an OpenCL driver",
    "cuda": "CUDA C++, for NVIDIA's GPUs and their tensor cores",
    "hip": "HIP C++, for AMD's GPUs",
    "metal": "the Metal Shading Language, for Apple's GPUs",
    "vulkan": "GLSL and then SPIR-V, for any GPU with a Vulkan driver",
    "webgpu": "WGSL within browsers' default limits",
}
"""Each name is a target, a kind of code in `.fgx` files, and a module here that has `devices()`."""
