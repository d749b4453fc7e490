"""Times a piece of work, and reads its peak memory: of a process of its own (Linux), or a GPU's."""

import gc
import logging
import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

BUDGET = 1.0  # seconds of repeats
SLOW = 10.0  # work that takes this long is timed once, with no warm-up
device = "cpu"  # where both sides run

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["benchmarks.ours", "benchmarks.peers"])


class Done(Exception):
    """Ends a loop once enough of its rounds are timed."""


class Laps:
    """Call it after each round. The first, a warm-up, does not count."""

    def __init__(self) -> None:
        self.marks = [time.perf_counter()]

    def __call__(self, *_: object) -> None:
        if device != "cpu":
            torch.cuda.synchronize()
        self.marks.append(time.perf_counter())
        if len(self.marks) > 4 and self.marks[-1] - self.marks[1] > BUDGET:
            raise Done

    def median(self) -> float:
        laps = [b - a for a, b in zip(self.marks, self.marks[1:], strict=False)]
        return statistics.median(laps[1:] or laps)


def repeat(work: Callable[[], object]) -> float:
    laps = Laps()
    try:
        while laps.marks[-1] - laps.marks[0] < SLOW:
            work()
            laps()
    except Done:
        pass
    return laps.median()


def start_memory() -> None:
    """Forgets the peak so far, so that making the input does not count. Holding it does."""
    if device == "cpu":
        Path("/proc/self/clear_refs").write_text("5")


def measure(work: Callable[..., float], *arguments: object, seed: int = 0) -> tuple[float, float]:
    """The seconds that `work` returns, and the megabytes that it added to the imports."""
    if device != "cpu":
        return _measure_here(seed, work, *arguments)
    with ProcessPoolExecutor(1, _context) as pool:
        return pool.submit(_measure_here, seed, work, *arguments).result()


def _measure_here(seed: int, work: Callable[..., float], *arguments: object) -> tuple[float, float]:
    torch.manual_seed(seed)
    warnings.simplefilter("ignore")
    logging.getLogger("zoo").setLevel(logging.WARNING)
    if device != "cpu":
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return work(*arguments), (torch.cuda.max_memory_allocated() - held) / 2**20
    before = _megabytes("VmRSS")
    return work(*arguments), _megabytes("VmHWM") - before


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
