"""A browser's limits, in a form that OpenCL C can spell."""

from dataclasses import replace

from fusec.lowering.gpu.families import FAMILIES
from tests.e2e.gpus import plan_for

BROWSER = replace(FAMILIES["webgpu"].chips["portable"], has_i64=False)


def within_limits(case, gpu=BROWSER, opt_level=2):
    plan = plan_for(case, gpu, opt_level)
    for launch in plan.launches:
        assert len(launch.buffers) <= gpu.most_buffers, launch.symbol
        assert launch.threads <= 256 and launch.local_bytes <= gpu.local_bytes, launch.symbol
    return plan
