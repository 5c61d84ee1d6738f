"""How much of this machine the process may use."""

import os
from math import ceil
from pathlib import Path

from fusec.parallel import usable_cores

MAX_THREADS = 1024
"""The length of `@threads` in cpu/pool.ll."""


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def default_threads() -> int:
    """One for each core that the affinity mask and the control group allow."""
    return min(usable_cores(), MAX_THREADS, *cpu_quotas(Path("/")))


def cpu_quotas(root: Path) -> list[int]:
    """In cores, the limits of the process's control groups and of those around them."""
    mounts = root / "sys/fs/cgroup"
    limits: list[list[str]] = []
    for membership in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # version 2
            mount, files = mounts, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount = mounts / controllers if (mounts / controllers).exists() else mounts / "cpu"
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            limits.append(" ".join(_text(mount / level / name) for name in files).split())
    # No limit reads "-1" in version 1 and "max" in version 2.
    quotas = [limit for limit in limits if len(limit) == 2 and limit[0].isdigit()]
    return [ceil(int(quota) / int(period)) for quota, period in quotas]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
