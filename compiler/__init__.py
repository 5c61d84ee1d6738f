"""Front ends, target-independent passes and the NumPy reference."""
