"""How many CPUs this process may use, and which of their instructions."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sba_infer import _native
from sba_infer.errors import UnavailableError

ISA_VARIABLE = "SBA_ISA"


def usable_cpus() -> int:
    """The CPUs that the process may run on, or fewer under a container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def quotas(membership: Path, root: Path) -> Iterator[int]:
    """The quota, in CPUs, of each control group above the process, in cgroup versions 2 and 1."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    for group in groups:
        for files in (
            [root / group / "cpu.max"],
            [root / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")],
        ):
            with suppress(OSError, ValueError):  # "max" is no number, and means no quota
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def instruction_set() -> str:
    """The CPU's fastest path, unless the environment names one."""
    available = _native.instruction_sets()
    wanted = os.environ.get(ISA_VARIABLE, "").lower() or available[0]
    if wanted not in available:
        raise UnavailableError(
            f"{ISA_VARIABLE}={wanted} is not a path that this CPU runs. "
            f"Choose from {', '.join(available)}, or unset it."
        )
    return wanted
