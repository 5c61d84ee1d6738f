"""Times fusec beside its peers. Run `python -m benchmarks --help`."""
