"""Times fusec beside PyTorch on an NVIDIA GPU. Run `python -m benchmarks.gpu --help`."""
