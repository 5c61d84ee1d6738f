"""Builds graph operations with NumPy's rules, for every front end.

Each function infers its result's shape, emits nothing where nothing changes, and raises a
`BuildError` for operands that cannot work. What only a call can decide becomes a `graph.require`.
"""
