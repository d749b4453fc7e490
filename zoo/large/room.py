"""How much memory and disk there is, and the refusal of a job that needs more."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from zoo.errors import ZooError
from zoo.nn.kernels import CPU

OVERRIDE = "ZOO_MEMORY_GB"
# A job below this size is let through without asking the system, which takes a millisecond.
SLIGHT = 200e6
# The limit, the usage and the page cache's lines in memory.stat, for cgroups v2 and v1.
_V2 = ("memory.max", "memory.current", ("active_file", "inactive_file"))
_V1 = (
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)


def free_memory(device: torch.device = CPU) -> float:
    """The bytes that this process can still take."""
    if stated := os.environ.get(OVERRIDE):
        try:
            return float(stated) * 1e9
        except ValueError:
            raise ZooError(f"{OVERRIDE} must be a number of gigabytes; got {stated!r}.") from None
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([psutil.virtual_memory().available, *cgroup_room()])


def cgroup_room(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """What is left under each limit on this process. Page cache gives way, so it counts as free."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, usage, cache = _V1 if controllers else _V2
        group = Path(name.lstrip("/"))
        for folder in (root / controllers / place for place in (group, *group.parents)):
            # A container does not see the groups above its own, and "max" is no limit.
            with suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(
                    row.split() for row in (folder / "memory.stat").read_text().splitlines()
                )
                yield left + sum(int(stat.get(key, 0)) for key in cache)


def require_memory(
    needed: float, job: str, advice: Callable[[float], str], device: torch.device = CPU
) -> None:
    """`advice` says what would fit in the bytes that are free."""
    if needed < SLIGHT and OVERRIDE not in os.environ:
        return
    if needed > (free := free_memory(device)):
        memory = "the GPU's memory" if device.type == "cuda" else "memory"
        raise ZooError(
            f"{job} needs about {size(needed)} of {memory}, and {size(free)} is free. "
            f"{advice(free)} To try regardless, set {OVERRIDE}=inf."
        )


def require_disk(needed: float, folder: Path, job: str, advice: str) -> None:
    folder = next(p for p in (folder.resolve(), *folder.resolve().parents) if p.exists())
    free, note = float(shutil.disk_usage(folder).free), ""
    if needed >= SLIGHT and _in_memory(folder):
        free, note = min(free, free_memory() / 2), ", which is kept in memory"
    if needed > free:
        raise ZooError(
            f"{job} needs {size(needed)} in {folder}{note}; {size(free)} is free there. {advice}"
        )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def _in_memory(folder: Path) -> bool:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[p] for p in (folder, *folder.parents) if p in kinds), "") == "tmpfs"
