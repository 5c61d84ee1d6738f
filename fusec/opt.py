"""`fusec-opt`: read IR, run passes on it, and print it."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.passes import PassPipeline
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from fusec import dumping, request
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
    def __init__(self, args: Sequence[str] | None = None) -> None:
        super().__init__("Run fusec's passes on IR text.", args)
        self._dump: dumping.Header | None = None
        """Of the text that was parsed last."""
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
        text = file.read().decode("utf-8-sig")
        self._dump = dumping.Header.of(text)
        parser = _Parser(self.ctx, text, self.get_input_name())
        return parser.parse_module(not self.args.no_implicit_module)

    def register_all_passes(self) -> None:
        for each in PASSES:
            self.register_pass(each.name, lambda each=each: each)

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add = arg_parser.add_argument
        add("--resume", action="store_true", help="run the passes that remain after a dump")
        add("--weights", type=Path, metavar="FILE", help="a .safetensors or .npz file")
        add(
            "--arch",
            metavar="NAME",
            help="the CPU or GPU to compile for (default: a dump's, or this CPU)",
        )
        add("--threads", type=int, metavar="N", help="the threads to divide the work for")
        add("--algorithm", choices=ALGORITHMS, help="the first that a GPU's products try")
        add("--precision", choices=PRECISIONS, help="the type that f32 may be lowered to")
        add("--stats", action="store_true", help="print what each pass did to standard error")

    def _target(self) -> Target:
        args = self.args
        if self._dump and not (self._platform or args.arch):
            threads = request.thread_count(args.threads)
            given = {"threads": threads, "precision": args.precision, "algorithm": args.algorithm}
            return replace(self._dump.target, **{name: x for name, x in given.items() if x})
        if args.arch not in (None, *(known := (*CHIP_NAMES, *GPU_NAMES))):
            raise FusecError(f"unknown architecture '{args.arch}'; choose from {', '.join(known)}")
        options = request.options(
            target=self._platform or ("opencl" if args.arch in GPUS else "cpu"),
            arch=args.arch,
            threads=args.threads,
            precision=args.precision,
            algorithm=args.algorithm,
        )
        return options.gpu if options.is_gpu else options.chip.target

    def _weights(self, module: ModuleOp) -> dict[str, Array]:
        """Passes leave alone a weight whose values they lack."""
        weights: dict[str, Array] = {}
        if self._dump and self._dump.weights:
            index = Path(self.args.input_file or ".").parent / self._dump.weights
            if index.exists():
                weights = dumping.read_weights(index)
            else:
                _note(f"going on without the dump's weights, as there is no {index}")
        if self.args.weights:
            file = open_weights(self.args.weights)
            keys = (op.key.data for op in module.walk() if isinstance(op, WeightOp))
            weights |= {key: file.load(key) for key in keys if key in file.names}
        for op in module.walk():
            if isinstance(op, WeightOp) and not _fits(weights.get(op.key.data), op):
                source = self.args.weights or "the dump's weights"
                raise FusecError(f"'{op.key.data}' in {source} is not {op.tensor}")
        return weights

    def _remaining(self) -> PassPipeline:
        if self.args.passes:
            raise FusecError("--resume and -p both say which passes to run; give one of them")
        if self._dump is None:
            raise FusecError("--resume needs a file that --dump wrote, with its first comments")
        specs = list(parse_pipeline(self._dump.passes))
        if absent := dict.fromkeys(x.name for x in specs if x.name not in self.available_passes):
            _note(f"leaving out the passes that only the compiler can run: {', '.join(absent)}")
        kept = ",".join(str(each) for each in specs if each.name not in absent)
        return PassPipeline.parse_spec(self.available_passes, kept, self.pipeline.callback)

    def apply_passes(self, prog: ModuleOp) -> None:
        pipeline = self._remaining() if self.args.resume else self.pipeline
        target = self._target()
        other, names = ("cpu", CHIP_NAMES) if target.is_gpu else ("gpu", GPUS)
        for each in pipeline.passes:
            if type(each).__module__.startswith(f"fusec.lowering.{other}."):
                raise FusecError(f"{each.name} needs --arch with one of {', '.join(names)}")
        compilation = Compilation(target, self._weights(prog))
        pipeline.apply(compilation, prog)
        for each in compilation.statistics if self.args.stats else ():
            print(
                f"{each.name}: {each.nodes_fused} fused, {each.nodes_modified} modified, "
                f"{each.nodes_removed} removed in {each.seconds:.3f} s",
                file=sys.stderr,
            )


def _fits(array: Array | None, op: WeightOp) -> bool:
    return array is None or (array.dtype, array.shape) == (op.tensor.dtype.numpy, op.tensor.shape)


def _note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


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
