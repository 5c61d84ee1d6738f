"""The CPU device: native code, run on one pool of threads."""
