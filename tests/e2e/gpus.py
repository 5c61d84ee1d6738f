"""The GPUs that cases are scheduled for. Whatever device is here then runs those schedules.

FUSEC_EXHAUSTIVE=1 has the tests that take only a part of the table take all of it.
"""

import os
from unittest.mock import patch

from fusec import pipeline
from fusec.compiler import fg
from fusec.lowering.gpu.limits import GPUS, gpu_target

EXHAUSTIVE = bool(os.environ.get("FUSEC_EXHAUSTIVE"))
TARGETS = GPUS | {"tiny": gpu_target(cores=2, group_threads=64, local_bytes=4 << 10)}


def plan_for(case, gpu="sm_90", opt_level=2, observe=None):
    """The `gpu` is a record or its name, or None for the device itself."""
    options = pipeline.Options("opencl", weights=case.weight_data(), opt_level=opt_level)
    with patch.object(pipeline.Options, "gpu", TARGETS.get(gpu, gpu) or options.gpu):
        return pipeline.compile_plan(fg.parse(case.source), options, observe)
