"""Compiles the fused operations that users register."""
