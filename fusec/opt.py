"""`fusec-opt`: read IR, run passes on it, and print it."""

import argparse
import sys
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from fusec import request
from fusec.compiler.weights import open_weights
from fusec.dialects.graph import WeightOp
from fusec.dialects.passes import Compilation
from fusec.dialects.registry import DIALECTS
from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.lowering.gpu.families import GPU_NAMES
from fusec.lowering.gpu.limits import GPUS
from fusec.lowering.llvm.chips import CHIP_NAMES
from fusec.pipeline import pass_types
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.targets import ALGORITHMS, PRECISIONS

PASSES = tuple(dict.fromkeys((*pass_types(gpu=False), *pass_types(gpu=True))))


class _Parser(Parser):
    def parse_optional_str_literal(self) -> str | None:
        """xDSL prints a non-ASCII file name as escaped UTF-8, and lexes that as bytes."""
        escaped = self.parse_optional_bytes_literal()
        return super().parse_optional_str_literal() if escaped is None else escaped.decode()


class FusecOpt(xDSLOptMain):
    def __init__(self) -> None:
        super().__init__("Run fusec's passes on IR text.")
        # xDSL's --target names the format of the output. Ours say what the passes compile for.
        self._platform: str | None = None
        if self.args.target in PLATFORMS:
            self._platform, self.args.target = self.args.target, "mlir"

    def register_all_targets(self) -> None:
        super().register_all_targets()
        self.available_targets |= dict.fromkeys(PLATFORMS, self.available_targets["mlir"])

    def register_all_dialects(self) -> None:
        for dialect in DIALECTS:
            self.ctx.load_dialect(dialect)

    def register_all_frontends(self) -> None:
        self.available_frontends["mlir"] = self._parse

    def _parse(self, file: IO[bytes]) -> ModuleOp:
        parser = _Parser(self.ctx, file.read().decode("utf-8-sig"), self.get_input_name())
        return parser.parse_module(not self.args.no_implicit_module)

    def register_all_passes(self) -> None:
        for each in PASSES:
            self.register_pass(each.name, lambda each=each: each)

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add = arg_parser.add_argument
        add("--weights", type=Path, metavar="FILE", help="a .safetensors or .npz file")
        add("--arch", metavar="NAME", help="the CPU or GPU to compile for (default: this CPU)")
        add("--threads", type=int, metavar="N", help="the threads to divide the work for")
        add("--algorithm", choices=ALGORITHMS, help="the first that a GPU's products try")
        add("--precision", choices=PRECISIONS, help="the type that f32 may be lowered to")
        add("--stats", action="store_true", help="print what each pass did to standard error")

    def _target(self) -> Target:
        arch = self.args.arch
        if arch not in (None, *(known := (*CHIP_NAMES, *GPU_NAMES))):
            raise FusecError(f"unknown architecture '{arch}'; choose from {', '.join(known)}")
        options = request.options(
            target=self._platform or ("opencl" if arch in GPUS else "cpu"),
            arch=arch,
            threads=self.args.threads,
            precision=self.args.precision,
            algorithm=self.args.algorithm,
        )
        other, names = ("cpu", CHIP_NAMES) if options.is_gpu else ("gpu", GPUS)
        for each in self.pipeline.passes:
            if type(each).__module__.startswith(f"fusec.lowering.{other}."):
                raise FusecError(f"{each.name} needs --arch with one of {', '.join(names)}")
        return options.gpu if options.is_gpu else options.chip.target

    def apply_passes(self, prog: ModuleOp) -> None:
        weights = _load_weights(prog, self.args.weights) if self.args.weights else {}
        compilation = Compilation(self._target(), weights)
        self.pipeline.apply(compilation, prog)
        for each in compilation.statistics if self.args.stats else ():
            print(
                f"{each.name}: {each.nodes_fused} fused, {each.nodes_modified} modified, "
                f"{each.nodes_removed} removed in {each.seconds:.3f} s",
                file=sys.stderr,
            )


def _load_weights(module: ModuleOp, path: Path) -> dict[str, Array]:
    """The data that the file has for the module's weights."""
    file = open_weights(path)
    weights: dict[str, Array] = {}
    for op in module.walk():
        if isinstance(op, WeightOp) and (key := op.key.data) in file.names:
            array = weights[key] = file.load(key)
            if (array.dtype, array.shape) != (op.tensor.dtype.numpy, op.tensor.shape):
                raise FusecError(f"'{key}' in {path} is not {op.tensor}")
    return weights


def main() -> None:
    try:
        FusecOpt().run()
    except (
        FusecError,
        ParseError,
        DiagnosticException,
        ArgSpecParseError,
        OSError,
        RecursionError,
        ValueError,  # xDSL's word for an unknown pass, pass option or file type.
    ) as error:
        notes: list[str] = getattr(error, "__notes__", [])
        sys.exit("\n".join([f"error: {error}", *notes]))
