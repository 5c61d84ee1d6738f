"""Prints a module piece by piece, with names that stay the same from pass to pass."""

import sys
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from fusec.dialects.base import print_type
from fusec.dialects.graph import model_of

Pieces = dict[Operation | SSAValue, str]
"""The text of each kernel's function, and of each of the model's arguments and operations."""


class SteadyPrinter:
    """A fresh printer would number all later values anew when a pass removes one."""

    def __init__(self) -> None:
        self._stream = StringIO()
        self._printer = Printer(self._stream)

    def pieces(self, module: ModuleOp) -> Pieces:
        model, pieces = model_of(module), Pieces()
        for function in (op for op in module.ops if op is not model):
            Printer(self._stream).print_op(function)
            pieces[function] = self._taken()
        for argument in model.args:
            self._printer.print_ssa_value(argument)
            self._printer.print_string(" : ")
            print_type(self._printer, argument.type)
            pieces[argument] = self._taken()
        for op in model.body.ops:
            self._printer.print_op(op)
            pieces[op] = self._taken()
        return pieces

    def _taken(self) -> str:
        text = self._stream.getvalue()
        self._stream.seek(0)
        self._stream.truncate()
        return sys.intern(text)  # Most are the same after the next pass.
