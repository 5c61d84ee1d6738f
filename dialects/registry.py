"""Every dialect that appears in our IR."""

from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.dialects.scf import Scf
from xdsl.ir import Dialect

from fusec.dialects.graph import Graph
from fusec.dialects.kernel import Kernel
from fusec.dialects.nest import NestDialect

DIALECTS: tuple[Dialect, ...] = (Builtin, Func, Scf, Graph, NestDialect, Kernel)
