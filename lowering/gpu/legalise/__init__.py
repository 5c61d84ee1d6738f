"""Passes that take from kernels what a target's record says it lacks."""
