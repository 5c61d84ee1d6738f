"""The coefficients are in `fusec.lowering.maths`."""

from fusec.lowering.maths.coefficients import ERF

__all__ = ["ERF"]
