"""The `graph` dialect: pure operations on whole tensors.

A model is one `func.func` whose `inputs` and `outputs` attributes name its arguments and results.
Each operation states its result type, and its verifier checks that type against the operands.
"""

from xdsl.ir import Dialect

from fusec.dialects.attributes import Int, Ints, Literal, Size, Sizes, TensorType, Text, Texts
from fusec.dialects.graph.base import FusedOp, RequireOp, TensorOp, broadcasts_to, replaced
from fusec.dialects.graph.elements import CastOp, FullOp, IotaOp, MapOp, SizeOp, WeightOp
from fusec.dialects.graph.indexing import ScatterOp, TakeAlongOp, TakeOp
from fusec.dialects.graph.model import inputs_of, make_model, model_of, outputs_of
from fusec.dialects.graph.reductions import ArgsortOp, EinsumOp, ReduceOp, ScanOp
from fusec.dialects.graph.views import BroadcastOp, ConcatOp, PadOp, ReshapeOp, SliceOp, TransposeOp
from fusec.dialects.graph.windows import (
    ConvGradInputOp,
    ConvGradWeightOp,
    ConvolutionOp,
    ConvOp,
    PoolOp,
    WindowOp,
)

__all__ = [
    "ArgsortOp",
    "BroadcastOp",
    "CastOp",
    "ConcatOp",
    "ConvGradInputOp",
    "ConvGradWeightOp",
    "ConvOp",
    "ConvolutionOp",
    "EinsumOp",
    "FullOp",
    "FusedOp",
    "Graph",
    "IotaOp",
    "MapOp",
    "PadOp",
    "PoolOp",
    "ReduceOp",
    "RequireOp",
    "ReshapeOp",
    "ScanOp",
    "ScatterOp",
    "SizeOp",
    "SliceOp",
    "TakeAlongOp",
    "TakeOp",
    "TensorOp",
    "TransposeOp",
    "WeightOp",
    "WindowOp",
    "broadcasts_to",
    "inputs_of",
    "make_model",
    "model_of",
    "outputs_of",
    "replaced",
]

Graph = Dialect(
    "graph",
    [
        RequireOp,
        FusedOp,
        WeightOp,
        FullOp,
        SizeOp,
        IotaOp,
        MapOp,
        CastOp,
        ReshapeOp,
        TransposeOp,
        BroadcastOp,
        SliceOp,
        PadOp,
        ConcatOp,
        TakeOp,
        TakeAlongOp,
        ScatterOp,
        ReduceOp,
        ScanOp,
        ArgsortOp,
        EinsumOp,
        ConvOp,
        ConvGradInputOp,
        ConvGradWeightOp,
        PoolOp,
    ],
    [Text, Texts, Int, Ints, Literal, Size, Sizes, TensorType],
)
