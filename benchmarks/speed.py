"""Times zoo beside PyTorch Geometric. Run it on an idle machine, from the repository root:

    python -m benchmarks.speed [GROUP ...] [--only INPUT ...] [--device cuda] [--save]

`--save` records the groups in `benchmarks/results/speed.json` and rewrites `docs/speed.md`; on a
GPU, `speed-gpu.json` and `speed-gpu.md`.
"""

import argparse
import json
import os
import platform
import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import cold, ours, peers, timing
from benchmarks.timing import measure

ROOT = Path(__file__).parents[1]
SIX = ("cora", "chameleon", "squirrel", "actor", "minesweeper", "tolokers")
VARIED = ("random-200", "hubs-20k", "hubs-20k-weighted", "hubs-20k-directed", "hubs-20k-sparse")
CALLS = ("random-200", "citeseer", "hubs-20k")
UNSTEADY = ("random-200", "random-100k")  # one process can differ from the next by half
BATCHED = {"proteins": 3, "dd": 3, "collab": 1}  # processes; the many batches even out the seeds


def jobs(job, inputs, *arguments):
    return [(job, name, *arguments) for name in inputs]


# A name: its title, and its jobs.
GROUPS = {
    "pcnet": ("PCNet epoch", jobs("epoch", SIX, "pcnet")),
    "inference": ("PCNet inference, graph and features prepared", jobs("inference", SIX, "pcnet")),
    "forward": ("PCNet `model(graph, feat)` on dense features", jobs("forward", SIX, "pcnet")),
    "propagation": (
        "Propagation alone: 5 hops of 5 columns, forward and backward",
        jobs("layer", SIX, "PCConv", 5),
    ),
    "scale": ("PCNet epoch, large", jobs("epoch", ("random-100k", "random-1m"), "pcnet")),
    "varied": ("PCNet epoch, other graphs", jobs("epoch", VARIED, "pcnet")),
    "gunet": (
        "Graph U-Net epoch",
        jobs("epoch", ("cora", "citeseer", "minesweeper", "chameleon", "actor"), "gunet")
        + jobs("epoch", ("squirrel", "random-200"), "gunet"),
    ),
    "graphs": (
        "Graph U-Net epoch, graph classification",
        jobs("epoch", BATCHED, "gunet"),
    ),
    "layers": (
        "Layers alone: 64 columns, forward and backward",
        jobs("layer", VARIED[:3], "PCConv", 64)
        + jobs("layer", VARIED[:3], "UNetConv", 64)
        + jobs("layer", ("random-200", "citeseer", "hubs-2k"), "GPool", 64),
    ),
    "calls": (
        "Whole calls on a PCNet, the graph's preparation included (20 epochs)",
        jobs("fit", CALLS, "pcnet", 20)
        + jobs("finetune", CALLS, "pcnet", 20)
        + jobs("table", (*CALLS, "hubs-200k"), "pcnet", "predict")
        + jobs("table", (*CALLS, "hubs-200k"), "pcnet", "embed"),
    ),
    "share": (
        "A checkpoint folder; peer: PyG's `save_pretrained` and `from_pretrained`",
        [("share", "citeseer", "pcnet", action) for action in ("save", "load")],
    ),
    "store": (
        "A checkpoint folder; peer: a bare state dict",
        [("store", "citeseer", "pcnet", action) for action in ("save", "load")],
    ),
    "read": ("`zoo.read`, text ids; peer: pandas' pyarrow `read_csv`", jobs("read", ("1m", "10m"))),
    "cold": ("A new process", jobs("cold", cold.JOBS)),
}
ON_A_GPU = ("pcnet", "inference", "scale", "varied", "gunet", "graphs", "layers", "calls")


def compare(job, name, *arguments):
    """A label, and (seconds, megabytes) for zoo and for the peer."""
    if job == "cold":
        return name, *((cold.run(side), None) for side in cold.JOBS[name])
    if job == "read":
        with tempfile.TemporaryDirectory() as folder:
            path = _edge_file(folder, int(name[:-1]) * 10**6)
            pairs = [(measure(ours.read, path), measure(peers.read, path)) for _ in range(3)]
        return f"{name} edges", *_medians(pairs)
    forms = [("list",), ("csr",)]
    if job in ("share", "store"):
        forms = [()]
    elif {"GPool", "gunet"} & set(arguments):
        forms = forms[:1]  # these peers take an edge list only
    pairs = []
    for seed in range(_processes(job, name, arguments)):
        theirs = min(measure(getattr(peers, job), name, *arguments, *f, seed=seed) for f in forms)
        pairs.append((measure(getattr(ours, job), name, *arguments, seed=seed), theirs))
    what = [job] if job in ("fit", "finetune") else []
    what += [a for a in arguments if isinstance(a, str) and a not in ours.OPTIONS]
    return ", ".join([*what, name]), *_medians(pairs)


def _medians(pairs):
    return (sorted(side)[len(side) // 2] for side in zip(*pairs, strict=True))


def _processes(job, name, arguments):
    """How many runs, each with its own seed, make a median."""
    if "gunet" in arguments:  # its time depends on which nodes its random weights keep
        return BATCHED.get(name, 5)
    return 3 if name in UNSTEADY or job in ("inference", "share", "store") else 1


def _edge_file(folder, edges):
    names = pd.Series([f"user{i}" for i in range(edges // 10)])
    ends = np.random.default_rng(0).integers(len(names), size=(2, edges))
    table = pd.DataFrame({"source": names.array[ends[0]], "target": names.array[ends[1]]})
    table.to_csv(path := Path(folder, "edges.csv"), index=False)
    return path


def line(label, mine, theirs):
    times = (f"{1000 * side[0]:,.{2 if side[0] < 0.1 else 0}f}" for side in (mine, theirs))
    memory = ("" if side[1] is None else f"{side[1]:,.0f}" for side in (mine, theirs))
    return f"| {' | '.join([label, *times, f'{theirs[0] / mine[0]:,.2f}x', *memory])} |"


def section(group, rows):
    head = "| Input | zoo (ms) | Peer (ms) | Peer / zoo | zoo (MB) | Peer (MB) |\n|---" + "|--:" * 5
    text = [f"## {GROUPS[group][0]}", "", head + "|", *(line(*row) for row in rows)]
    if [row[0].rpartition(" ")[2] for row in rows] == list(SIX):
        mean = statistics.geometric_mean(theirs[0] / mine[0] for _, mine, theirs in rows)
        text += ["", f"Geometric mean: {mean:.1f}x."]
    return "\n".join(text) + "\n"


def machine():
    info = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (row.partition(": ")[2] for row in info if "model name" in row), platform.machine()
    )
    packages = ", ".join(f"{n} {version(n)}" for n in ("torch", "dgl", "torch-geometric", "pandas"))
    gpu = "" if timing.device == "cpu" else f"{torch.cuda.get_device_name()} and "
    return f"{gpu}{os.cpu_count()} cores of {model}; Python {platform.python_version()}, {packages}"


def save(group, rows):
    stem, title, flag = "speed", "Speed figures", ""
    if timing.device != "cpu":
        stem, title, flag = "speed-gpu", "Speed figures on a GPU", " --device cuda"
    file = ROOT / f"benchmarks/results/{stem}.json"
    results = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(results := results | {group: rows}) + "\n")
    intro = (
        f"# {title}\n\nWritten by `python -m benchmarks.speed{flag} --save`. "
        f"[Performance](performance.md) gives the method.\n\nMachine: {machine()}.\n"
    )
    sections = (section(name, results[name]) for name in GROUPS if name in results)
    (ROOT / f"docs/{stem}.md").write_text("\n".join([intro, *sections]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", nargs="+", metavar="INPUT")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    timing.device = options.device
    known = GROUPS if options.device == "cpu" else ON_A_GPU
    if set(options.groups) - set(known) or (options.only and options.save):
        parser.error(f"name groups among {', '.join(known)}, and save only whole groups")
    for group in options.groups or known:
        print(f"\n{GROUPS[group][0]}: zoo ms, peer ms, ratio, zoo MB, peer MB", flush=True)
        rows = []
        for job in GROUPS[group][1]:
            if not options.only or job[1] in options.only:
                rows.append(compare(*job))
                print(line(*rows[-1]), flush=True)
        if options.save:
            save(group, rows)


if __name__ == "__main__":
    main()
