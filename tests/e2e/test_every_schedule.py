"""Every tile of every algorithm for tensor cores: NVRTC compiles it cleanly, and it is right."""

import re
from unittest.mock import patch

import pytest

from fusec.dialects.schedule import MatrixSoftmax
from fusec.lowering.gpu.choice import Choice
from fusec.runtime.gpu.cuda import nvrtc
from tests.e2e.case import EXACT, Case, whole
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.nvidia import check_plan, cuda_plan

pytestmark = pytest.mark.slow

PRODUCT = Case(
    "product",
    "graph g(a: f16[264, 200], b: f16[200, 272], c: f16[272]) { return relu(a @ b + c) }",
    EXACT,
    dict.fromkeys("abc", whole(-2, 2)),
)
ATTENTION = Case(
    "attention",
    "graph g(q: bf16[200, 64], k: bf16[272, 64]) { return attention(q, k, k, causal=true) }",
)
WARPS = "ldmatrix.sync", "mma.sync.aligned.m16n8k16"
GROUPS = "wgmma.mma_async", "wgmma.wait_group"
INSTRUCTIONS = {
    ("sm_80", "simple"): (*WARPS, "cp.async.cg", "cp.async.wait_group"),
    ("sm_80", "specialised"): (*WARPS, "cp.async.mbarrier.arrive", "mbarrier.test_wait"),
    ("sm_90a", "simple"): (*WARPS, "cp.async.cg", "cp.async.wait_group"),
    ("sm_90a", "specialised"): (*GROUPS, "cp.async.mbarrier.arrive", "mbarrier.try_wait"),
    ("sm_90a", "tma"): (*GROUPS, "cp.async.bulk.tensor", "mbarrier.arrive.expect_tx"),
}


def schedules_of(case, arch, algorithm):
    """Each tile with each way to share a core's registers, and with every depth if exhaustive."""
    found = {}

    def collect(choice, prefer):
        for each in (choice.schedule, *choice.runners_up):
            tiles = each.scores if isinstance(each, MatrixSoftmax) else each
            found.setdefault(each if EXHAUSTIVE else (tiles.rows, tiles.columns, tiles.block), each)
        return choice.schedule

    with patch.object(Choice, "preferred", collect):
        cuda_plan(case, arch, algorithm=algorithm)
    return list(found.values())


@pytest.mark.parametrize(("arch", "algorithm"), INSTRUCTIONS)
@pytest.mark.parametrize("case", [PRODUCT, ATTENTION], ids=lambda case: case.name)
def test_every_schedule(case, arch, algorithm):
    schedules = schedules_of(case, arch, algorithm)
    assert len(schedules) >= 3
    for schedule in schedules:
        with patch.object(Choice, "preferred", return_value=schedule):
            plan = cuda_plan(case, arch, algorithm=algorithm)
        ptx, log = nvrtc.ptx(plan.code.text, arch), nvrtc.log(plan.code.text, arch)
        assert [x for x in INSTRUCTIONS[arch, algorithm] if x not in ptx] == [], schedule
        # The assembler says so when it ignores `setmaxnreg` or serialises `wgmma`.
        assert not re.search(r"C75\d\d", log), (schedule, log)
        spilled = re.findall(r"(\d+) bytes spill stores", log)
        assert max(map(int, spilled)) <= 64, (schedule, log)
        check_plan(case, plan, arch)
