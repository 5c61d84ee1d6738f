"""How much of this machine the process may use."""

import os
from math import ceil
from pathlib import Path

MAX_THREADS = 1024
"""The length of `@threads` in cpu/pool.ll."""


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def default_threads() -> int:
    """One for each core that the affinity mask and the control group allow."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, MAX_THREADS, *cpu_quotas(Path("/")))


def cpu_quotas(root: Path) -> list[int]:
    """In cores, the limits of the process's control group and of those around it."""
    mount = root / "sys/fs/cgroup"
    limits = [_words(mount / "cpu/cpu.cfs_quota_us") + _words(mount / "cpu/cpu.cfs_period_us")]
    for membership in _words(root / "proc/self/cgroup"):
        if membership.startswith("0::/"):
            group = Path(membership.removeprefix("0::/"))
            limits += [_words(mount / level / "cpu.max") for level in (group, *group.parents)]
    # No limit reads "-1" in version 1 and "max" in version 2.
    quotas = [limit for limit in limits if len(limit) == 2 and limit[0].isdigit()]
    return [ceil(int(quota) / int(period)) for quota, period in quotas]


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []
