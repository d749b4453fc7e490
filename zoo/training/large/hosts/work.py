"""What a host's trainer does: its part of training, predicting or embedding."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pandas as pd
from torch import nn

from zoo.architectures.pcnet import PCNet
from zoo.checkpoint.config import Source
from zoo.errors import ZooError
from zoo.large import results, room
from zoo.large.chunks import in_chunks
from zoo.large.lazy import LazyInputs
from zoo.large.needs import Needs, output_width
from zoo.large.shelf import Rows
from zoo.large.way import Way, one_filter
from zoo.making import create, load
from zoo.model import Model
from zoo.nn.inputs import Inputs
from zoo.training.evaluation import scores
from zoo.training.feeds import Feed, WholeGraph
from zoo.training.fitting import inscribe
from zoo.training.large.feeding import on_hops
from zoo.training.large.hosts import layout, team
from zoo.training.large.hosts.job import Job
from zoo.training.large.hosts.joint import JointState, JointTrainer
from zoo.training.large.hosts.partitioning import check_pcnet
from zoo.training.large.hosts.remote import Share
from zoo.training.large.plan import Plan
from zoo.training.loop import seeded
from zoo.training.recipe import Recipe, read_recipe
from zoo.training.settings import Training
from zoo.training.state import tensors_digest

log = logging.getLogger("zoo")


def prepared(job: Job) -> Callable[[], None]:
    """Checks the job, also against the other hosts'. What it returns needs DistDGL connected."""
    manifest = layout.Manifest.read(Path(job.partition))
    team.require_same({"the command": job.verb, "the partition": manifest.name})
    if job.rank:
        log.setLevel(logging.WARNING)  # host 0 speaks for all
    if job.verb == "train":
        return partial(_train, job, manifest, *_untrained(job, manifest))
    return partial(_infer, job, manifest, _trained(job, manifest))


def _untrained(job: Job, manifest: layout.Manifest) -> tuple[Recipe, Model, Training, Plan]:
    if manifest.training is None:
        raise ZooError("The partition was cut with --model, to predict. To train, cut it without.")
    given = dict(job.settings)
    plan = replace(Plan.take(given), name=f"host-{job.rank}")
    recipe = Recipe("pcnet", "pcnet") if job.source == "pcnet" else read_recipe(job.source)
    settings = _settled(Training.of(recipe.training | given), manifest)
    directed = manifest.reading["directed"]
    model = check_pcnet(create(recipe.architecture, directed=directed, **recipe.options))
    model.configure(replace(model.config, **manifest.reading))
    with seeded(settings.seed, model.device):
        model.rebuild()
    plan.check(model, settings)
    if plan.parts is not None or settings.edge_dropout or settings.freeze or settings.distillation:
        raise ZooError(
            "parts, edge_dropout, freeze and distillation are not available on several hosts."
        )
    kept = {"--state": plan.state is not None}
    team.require_same(asdict(settings) | model.config.options | plan.choices | kept)
    return recipe, model, settings, plan


def _settled(settings: Training, manifest: layout.Manifest) -> Training:
    """`settings`, with what was decided when the graph was cut."""
    assert manifest.training is not None
    for name, open_choice in (("normalize", "auto"), ("directed", None)):
        wanted, found = getattr(settings, name), manifest.training[name]
        if wanted not in (open_choice, found):
            raise ZooError(
                f"Training asks for {name}={wanted!r}, and the partition was cut with {found!r}. "
                f"Cut it again with --{name}, or change the setting."
            )
    metric = manifest.training["metric"] if settings.metric == "auto" else settings.metric
    if metric == "roc_auc" and manifest.reading["num_classes"] != 2:
        raise ZooError(
            f"ROC AUC needs two classes; the data has {manifest.reading['num_classes']}."
        )
    return replace(replace(settings, **manifest.training), metric=metric)


def _trained(job: Job, manifest: layout.Manifest) -> Model:
    model = check_pcnet(load(job.source))
    for name in ("in_feats", "encoding", "directed"):
        if json.loads(json.dumps(getattr(model.config, name))) != manifest.reading[name]:
            raise ZooError(
                f"The partition's features or edges were not read as {job.source} reads them. Cut "
                f"it again with --model {job.source}."
            )
    if results.is_array(job.out):
        raise ZooError("A host writes only its own nodes, and .npy holds no ids. Use .parquet.")
    results.check_destination(
        _own_file(job), manifest.nodes[job.rank] * output_width(model.config, job.verb)
    )
    team.require_same({"the checkpoint": tensors_digest(model.built.state_dict())})
    return model


def _train(
    job: Job,
    manifest: layout.Manifest,
    recipe: Recipe,
    model: Model,
    settings: Training,
    plan: Plan,
) -> None:
    assert manifest.source is not None
    source, share = Source(**manifest.source), Share(Path(job.partition), manifest)
    inputs = _inputs(share, model, "fit", plan.way())
    digest = f"{manifest.digest} on {len(job.hosts)} hosts"
    state = plan.saved(model, digest, settings, JointState)
    train = share.rows(layout.TRAIN)
    labels = (share.targets, train, share.rows(layout.VAL) if source.val else train)
    network: nn.Module = model.built
    feed: Feed
    if plan.hops:
        own = f"{digest}, host {job.rank}"
        network, feed = on_hops(
            model, inputs, labels, settings, plan, own, source.train, team.least
        )
    else:
        feed = WholeGraph(Inputs(inputs.adjacency, share.features), *labels, 0, model.device)
    loop = JointTrainer(network, feed, settings, len(model.classes))
    loop.state = state
    history = loop.run(progress=job.rank == 0)
    del loop, feed
    score = _test_score(model, share, inputs, settings.metric) if source.test else None
    inscribe(model, source, settings, history, plan, score)
    if job.rank == 0:
        model.save(job.out)
        tested = "" if score is None else f", test {settings.metric} {score:.2%}"
        log.info(f"{recipe.name}{tested}. Saved to {job.out}")
    plan.finish()


def _test_score(model: Model, share: Share, inputs: LazyInputs, metric: str) -> float | None:
    rows = share.rows(layout.TEST)
    probabilities = team.joined(_output(model, share, inputs, embed=False)[:][rows])
    truth = team.joined(share.targets[rows])
    return scores(truth.numpy(), probabilities.numpy(), model.classes).get(metric)


def _infer(job: Job, manifest: layout.Manifest, model: Model) -> None:
    share, embed = Share(Path(job.partition), manifest), job.verb == "embed"
    inputs = _inputs(share, model, job.verb, Way(chunked=one_filter(model.network)))
    table = pd.read_parquet(layout.part_folder(Path(job.partition), job.rank) / layout.IDS)
    ids = table.set_index(list(table.columns)).index
    out = _output(model, share, inputs, embed)
    results.stream(out, ids, None if embed else model.classes, _own_file(job))
    log.warning(f"Wrote this host's {len(ids):,} nodes to {_own_file(job)}")


def _own_file(job: Job) -> Path:
    """`rows.csv.gz` becomes `rows-0.csv.gz`, so that hosts with one disk do not collide."""
    out = Path(job.out).expanduser()
    stem, dot, ending = out.name.partition(".")
    return out.with_name(f"{stem}-{job.rank}{dot}{ending}")


def _inputs(share: Share, model: Model, job: str, way: Way) -> LazyInputs:
    local = share.graph.local_partition
    count, weighted = len(share.features), False
    needs = Needs(model.config, job, count, local.num_edges(), weighted, 0, True)
    advice = "Use more hosts or, to train a linear PCNet, --hops."
    needed = needs.memory(way) + 4 * min(64, needs.signal) * local.num_nodes()
    room.require_memory(needed, f"This host's share of {count:,} nodes", lambda free: advice)
    return share.inputs()


def _output(model: Model, share: Share, inputs: LazyInputs, embed: bool) -> Rows:
    network = model.built
    assert isinstance(network, PCNet)
    with model.evaluating():
        if one_filter(network):
            return results.Finished(in_chunks(network, inputs, embed), not embed)
        method = network.forward_features if embed else network
        return results.Finished(method(inputs.adjacency, share.features), not embed)
