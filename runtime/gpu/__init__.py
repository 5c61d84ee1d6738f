"""Runs plans on GPUs. Each platform has one file, named as its target; the rest is shared."""
