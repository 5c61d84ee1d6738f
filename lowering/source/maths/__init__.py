"""Floating point for languages whose compilers assume fast maths, as formulas in f32 and f64.

Such a compiler may take no number for NaN or infinite, rearrange sums, fuse a product or split an
`fma`, and flush subnormal numbers. Its `/` and `sqrt` are off by a few ULP. So special cases are
decided and built on bits, and `opaque` stands wherever a rounding must stay where it is. A kernel's
zeros, infinities and results are all opaque, so nothing that it does with them can be folded.
"""
