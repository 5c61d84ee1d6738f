"""Bounds on a program, far above real models, so that a runaway one is refused in seconds.

Those on tensors are in `builder.core`.
"""

SOURCE_CHARACTERS = 2_000_000
TOKENS = 300_000
IMPORT_DEPTH = 32
BRACKET_DEPTH = 100
EVALUATION_DEPTH = 150
"""Of calls, blocks and expressions within one another."""
STEPS = 1_000_000
"""Of work: statements, expressions, loop iterations, operations, and the values they handle."""
OPERATIONS = 100_000
INTEGER_BITS = 128
LENGTH = 100_000
"""Of a string, or of a list with the lists and strings in it."""
