"""From the graph dialect to fused kernels of the nest dialect, for any target."""
