from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target


@dataclass(frozen=True)
class LevelAccesses(Pass):
    name = "level-accesses"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return not target.has_pointers

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        pass
