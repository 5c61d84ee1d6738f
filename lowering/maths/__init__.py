"""The numbers behind the formulas of the CPU and of shaders."""
