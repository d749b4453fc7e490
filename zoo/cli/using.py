"""The commands that use a trained model: `demo`, `predict`, `embed` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

import zoo
from zoo.cli.data import Chunked, DataOptions, Device, Parts, takes_data
from zoo.cli.hub import MODEL_HELP
from zoo.errors import ZooError
from zoo.importing import late

ModelName = Annotated[str, Argument(help=MODEL_HELP)]
Table = Annotated[
    Path | None, Option(help="A .csv, .tsv, .parquet or .npy file. Default: standard output.")
]


def demo() -> None:
    """Predict and embed with bundled checkpoints. Downloads nothing."""
    digits = zoo.load_dataset("digits")
    model = zoo.load("bundled:pcnet-digits")
    echo(f"pcnet-digits on {len(digits.ids):,} images of digits, each linked to its nearest:")
    echo(model.predict(digits).head().round(2).to_string())
    embeddings = model.embed(digits)
    echo(f"\nEmbeddings, {embeddings.shape[1]} wide:")
    echo(embeddings.iloc[:5, :6].to_string(float_format="{:.2f}".format))
    echo(f"\nTest accuracy: {zoo.evaluate(model, digits)['accuracy']:.1%}")
    echo("\npcnet-universal, with no training, on graphs that come with a few labels:")
    universal = zoo.load("bundled:pcnet-universal")
    for data in (zoo.load_dataset("karate"), digits):
        echo(f"  {data.name}: test accuracy {zoo.evaluate(universal, data)['accuracy']:.1%}")


@takes_data
def predict(
    model: ModelName,
    data: DataOptions,
    out: Table = None,
    device: Device = "cpu",
    chunked: Chunked = False,
    parts: Parts = None,
) -> None:
    """Write each id's predicted class and class probabilities."""
    _write("predict", model, data, out, device, chunked=chunked, parts=parts)


@takes_data
def embed(
    model: ModelName,
    data: DataOptions,
    out: Table = None,
    device: Device = "cpu",
    chunked: Chunked = False,
    parts: Parts = None,
) -> None:
    """Write each id's embedding."""
    _write("embed", model, data, out, device, chunked=chunked, parts=parts)


@takes_data
def evaluate(
    model: ModelName,
    data: DataOptions,
    rows: Annotated[str, Option(help="test, val, train, or all labelled rows.")] = "test",
    as_json: Annotated[bool, Option("--json", help="Print JSON, with fractions.")] = False,
    device: Device = "cpu",
    chunked: Chunked = False,
    parts: Parts = None,
) -> None:
    """Score a model on held-out rows, overall and by class."""
    describe = late("zoo.training.report").describe
    loaded = zoo.load(model, device=device)
    labelled = data.load(loaded, labelled=True)
    scores = zoo.evaluate(loaded, labelled, rows=rows, chunked=chunked, parts=parts)
    echo(json.dumps(scores) if as_json else describe(scores, "labelled" if rows == "all" else rows))


def _write(
    method: str, model: str, data: DataOptions, out: Path | None, device: str, **way: Any
) -> None:
    for path in filter(None, (data.edges, data.nodes, data.features, data.graphs)):
        if out is not None and out.exists() and Path(path).exists() and out.samefile(path):
            raise ZooError(f"--out would overwrite the input file {path}. Choose another name.")
    late("zoo.large.results").check_destination(out, 0)
    loaded = zoo.load(model, device=device)
    getattr(loaded, f"{method}_to")(out, data.load(loaded), **way)
