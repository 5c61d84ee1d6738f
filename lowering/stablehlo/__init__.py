"""From the graph dialect to StableHLO text, which XLA fuses and compiles. See docs/stablehlo.md."""
