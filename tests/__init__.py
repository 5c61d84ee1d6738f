"""A package, so that `tests.runtime` is never taken for the top-level folder `runtime`."""
