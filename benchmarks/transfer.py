"""How well checkpoints transfer to graphs that they never saw. From the repository root:

    python -m benchmarks.transfer [PART ...] [--only GRAPH ...]

Each part adds what is missing to `benchmarks/results/transfer.json`, so a run can stop and go on.
Scores of other weights than the bundled ones count as missing. Every run ends by rewriting the
tables in `docs/universal.md`; the part `report` does only that.
"""

import argparse
import json
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import zoo
from benchmarks import transfer_checks, transfer_report
from benchmarks.transfer_cases import GRAPHS, REGIMES, case, metric_of, score
from zoo.architectures.universal.network import evidence
from zoo.checkpoint.config import Config
from zoo.data.encoding import Encoding
from zoo.in_context import context_targets
from zoo.training.comparisons import baselines
from zoo.training.recipe import Recipe
from zoo.training.runs import run_once

RESULTS = Path(__file__).parent / "results/transfer.json"
UNIVERSAL = "bundled:pcnet-universal"
BINS = 15
# Small graphs of different families, to fine-tune the per-dataset checkpoints on.
TARGETS = {"cora": "20 a class", "wisconsin": "half", "chameleon-filtered": "half"}
GRAPH_TARGET = "mutag"
TARGET_SPLITS = {"cora": 2, "wisconsin": 10, "chameleon-filtered": 3, "mutag": 10}
FAMILIES = ({"cora", "citeseer"}, {"texas", "cornell", "wisconsin"}, {"chameleon", "squirrel"})

Jobs = Iterator[tuple[str, str | None, Callable[[], dict]]]  # key, hash of the weights, work


def peers(data: zoo.Data, graph: str, split: int) -> dict:
    """zoo's own untuned GCN and MLP, stopped early on the validation rows."""
    recipe = Recipe("peer", "gcn", training={"metric": metric_of(graph)})
    config = Config("gcn", {}, in_feats=Encoding.fit(data).width)
    return {
        name: score(run_once(peer, data, split)[0].probabilities(data), data, graph)
        for name, peer in baselines(recipe, config).items()
    }


@torch.no_grad()
def untrained(data: zoo.Data, graph: str, split: int) -> dict:
    """The pretrained mixer, and two mixes of the same experts that use no pretrained weight."""
    model = zoo.load(UNIVERSAL)
    targets = context_targets(data, data.classes)
    seen = evidence(model.views(data), targets)

    def widened(logits: torch.Tensor) -> torch.Tensor:
        out = torch.zeros(len(logits), len(data.classes))
        return out.index_copy(1, targets[targets >= 0].unique(), logits.softmax(1))

    ours = widened(model.universal.mixer(seen))
    confidence, predicted = ours[data.test].max(1)
    surplus = confidence - (predicted == data.targets[data.test]).float()
    bins = (confidence * BINS).long().clamp_max(BINS - 1)
    return {
        "universal": score(ours, data, graph),
        "fixed mix": score(widened(seen.mix(seen.fixed)), data, graph),
        "stacked": score(widened(seen.mix(seen.stacked)), data, graph),
        "rows": len(bins),
        "surplus": np.bincount(bins, surplus, BINS).round(2).tolist(),
    }


def tuned(data: zoo.Data, graph: str, split: int) -> dict:
    unscored = data.replace(train=data.train, val=data.val, test=[])
    model = zoo.finetune(UNIVERSAL, unscored, seed=split, metric=metric_of(graph), progress=False)
    unlabelled = data.replace(labels=None, train=None)
    return {
        "fine-tuned": score(model.probabilities(data), data, graph),
        "no labels": score(model.probabilities(unlabelled), data, graph),
    }


def from_checkpoint(name: str, target: str, split: int) -> dict:
    """`finetune`, and the same network with the same settings from random weights: with nothing
    pretrained, and with pcnet-universal as its teacher."""
    if target == GRAPH_TARGET:
        data = zoo.load_dataset(target, split)
    else:
        data = case(target, TARGETS[target], split)
    model = zoo.finetune(f"bundled:{name}", data, seed=split, progress=False)
    config = model.config

    def from_scratch(**changes: float) -> float:
        training = config.recipe["training"] | changes
        recipe = Recipe("scratch", config.architecture, options=config.options, training=training)
        return zoo.evaluate(run_once(recipe, data, 0)[0], data)["accuracy"]

    scratch = from_scratch(distillation=0.0)
    return {
        "fine-tuned": zoo.evaluate(model, data)["accuracy"],
        "scratch": scratch,
        "taught": from_scratch() if config.recipe["training"]["distillation"] else scratch,
    }


def _cases(work: Callable[..., dict], weights: str | None, only: list[str], fewer: bool) -> Jobs:
    def run(graph: str, regime: str, split: int) -> dict:
        return work(case(graph, regime, split), graph, split)

    for split in range(max(GRAPHS.values())):
        for graph, splits in GRAPHS.items():
            if split < (-(-splits // 3) if fewer else splits) and graph in (only or GRAPHS):
                for regime in REGIMES:
                    yield f"{graph}|{regime}|{split}", weights, partial(run, graph, regime, split)


def _checkpoint_jobs(only: list[str]) -> Jobs:
    for name in zoo.list_models():
        config = zoo.load(f"bundled:{name}").config
        if config.data is None:
            continue
        source = (config.data.name or "").removesuffix("-filtered")
        kin = next((family for family in FAMILIES if source in family), {source})
        for target in [*TARGETS, *[GRAPH_TARGET] * (config.task == "graph")]:
            if target.removesuffix("-filtered") not in kin and target in (only or [target]):
                for split in range(TARGET_SPLITS[target]):
                    work = partial(from_checkpoint, name, target, split)
                    yield f"{name}|{target}|{split}", config.weights_sha256, work


def jobs(part: str, only: list[str]) -> Jobs:
    if part == "report":
        return iter(())
    if part == "peers":
        return _cases(peers, None, only, False)
    if part == "checkpoints":
        return _checkpoint_jobs(only)
    weights = zoo.load(UNIVERSAL).config.weights_sha256
    if part in transfer_checks.PARTS:
        work, inputs = transfer_checks.PARTS[part]
        return ((name, weights, partial(work, name)) for name in only or inputs)
    return _cases(tuned if part == "finetune" else untrained, weights, only, part == "finetune")


def main() -> None:
    parts = ["peers", "universal", "finetune", *transfer_checks.PARTS, "checkpoints"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*parts, "report"]))
    parser.add_argument("--only", nargs="+", default=[], metavar="GRAPH")
    parser.add_argument("--again", action="store_true", help="also repeat what is recorded")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*parts, "report"}:
        parser.error(f"unknown part {unknown.pop()!r}")
    logging.getLogger("zoo").setLevel(logging.WARNING)
    for part in arguments.parts or parts:
        for key, weights, work in jobs(part, arguments.only):
            known = _recorded().get(part, {}).get(key)
            if arguments.again or known is None or known.get("weights") != (weights or "")[:12]:
                _record(part, key, work() | {"weights": (weights or "")[:12]})
    transfer_report.write(_recorded())


def _recorded() -> dict:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def _record(part: str, key: str, values: dict) -> None:
    values = {k: round(v, 4) if isinstance(v, float) else v for k, v in values.items()}
    print(part, key, {k: v for k, v in values.items() if isinstance(v, float)}, flush=True)
    results = _recorded()
    results.setdefault(part, {})[key] = values
    # One line a result keeps the file short and its changes readable.
    blocks = (
        f'"{name}": {{\n' + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in rows.items())
        for name, rows in results.items()
    )
    RESULTS.parent.mkdir(exist_ok=True)
    draft = RESULTS.with_suffix(".part")
    draft.write_text("{" + "\n},\n".join(blocks) + "\n}}\n")
    draft.replace(RESULTS)


if __name__ == "__main__":
    main()
