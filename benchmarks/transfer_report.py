"""The tables of `docs/universal.md`, from the recorded results of the transfer benchmark."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.transfer_cases import GRAPHS, REGIMES

PAGE = Path(__file__).parents[1] / "docs/universal.md"


def write(results: dict) -> None:
    """Fills each `<!-- name -->` ... `<!-- end -->` of the page for which there are results."""
    page = PAGE.read_text(encoding="utf-8")
    for name, table in tables(results).items():
        page = re.sub(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", table + "\n", page, count=1)
    PAGE.write_text(page, encoding="utf-8")


def tables(results: dict) -> dict[str, str]:
    out = {}
    if {"peers", "universal"} <= results.keys():
        runs = _frame(results, "universal").join(_frame(results, "peers"), how="inner")
        out |= {"summary": _summary(runs, results), "scores": _scores(runs)}
    if "checkpoints" in results:
        out["checkpoints"] = _checkpoints(_frame(results, "checkpoints"))
    return out


def _frame(results: dict, part: str) -> pd.DataFrame:
    rows = {tuple(key.split("|")): values for key, values in results[part].items()}
    frame = pd.DataFrame.from_dict(rows, orient="index").drop(columns="weights")
    return frame.rename_axis(["first", "second", "split"]).sort_index()


def _cells(runs: pd.DataFrame) -> pd.DataFrame:
    """Percent, averaged over the splits."""
    return 100 * runs.select_dtypes(float).groupby(level=[0, 1], sort=False).mean()


def _summary(runs: pd.DataFrame, results: dict) -> str:
    cells = _cells(runs)
    lead = cells["universal"] - cells[["GCN", "MLP"]].max(axis=1)
    by_graph = lead.groupby(level=0).mean()
    featured = lead[["," not in graph for graph, _ in lead.index]]
    # A test set of 37 nodes cannot fill 15 bins, so the splits are pooled.
    errors = [
        np.abs(np.sum(group["surplus"].tolist(), 0)).sum() / group["rows"].sum()
        for _, group in runs.groupby(level=[0, 1])
    ]
    over = {name: cells["universal"] - cells[name] for name in ("fixed mix", "stacked")}
    rows = [
        ("Lead over the better of GCN and MLP, mean", f"{lead.mean():+.1f}"),
        *((f"... with {r} labelled", f"{lead.xs(r, level=1).mean():+.1f}") for r in REGIMES),
        ("... on the graphs with features only", f"{featured.mean():+.1f}"),
        ("... median of the cases", f"{lead.median():+.1f}"),
        ("... worst graph", f"{by_graph.min():+.1f} ({by_graph.idxmin()})"),
        ("... worst case", f"{lead.min():+.1f} ({', '.join(lead.idxmin())})"),
        ("... cases more than 2 points behind", f"{(lead < -2).sum()} of {len(lead)}"),
        ("Gain of the pretrained mixer over a fixed mix", f"{over['fixed mix'].mean():+.1f}"),
        ("... without Minesweeper", f"{over['fixed mix'].drop('minesweeper').mean():+.1f}"),
        ("... over stacking fitted to each graph", f"{over['stacked'].mean():+.1f}"),
        ("Expected calibration error, mean", f"{np.mean(errors):.3f}"),
    ]
    if "finetune" in results:
        tuned = _cells(_frame(results, "finetune").join(runs, how="inner"))
        gain = {name: (tuned[name] - tuned["universal"]).mean() for name in tuned}
        rows.append(("Gain of fine-tuning over not", f"{gain['fine-tuned']:+.1f}"))
        rows.append(("... when it then predicts with no labels", f"{gain['no labels']:+.1f}"))
    for graph, row in results.get("embeddings", {}).items():
        rows.append((f"Logistic regression on `embed`, {graph}", f"{100 * row['accuracy']:.1f}"))
    if changed := [row["changed"] for row in results.get("invariance", {}).values()]:
        what = f"Predictions changed by reordering and renaming, worst of {len(changed)} graphs"
        rows.append((what, f"{max(changed):.2%}"))
    for graph, row in results.get("cost", {}).items():
        rows.append((f"`predict`, {graph}", f"{row['seconds']:.3g} s, {row['gigabytes']:.1f} GB"))
    return _markdown(["Measure", "Result"], rows)


def _scores(runs: pd.DataFrame) -> str:
    cells, rows = _cells(runs), []
    for graph in GRAPHS:
        if (graph, REGIMES[0]) in cells.index:
            done = cells.loc[graph]
            texts = [_ranked(done.loc[r]) if r in done.index else "not run" for r in REGIMES]
            rows.append((graph, str(len(runs.xs((graph, REGIMES[0])))), *texts))
    return _markdown(["Graph", "Splits", *REGIMES], rows)


def _ranked(cell: pd.Series) -> str:
    values = cell[["universal", "fixed mix", "GCN", "MLP"]]
    return " / ".join(f"**{v:.1f}**" if v == values.max() else f"{v:.1f}" for v in values)


def _checkpoints(runs: pd.DataFrame) -> str:
    cells = _cells(runs)
    gains = (cells["fine-tuned"] - cells["scratch"]).unstack()
    gains["mean"] = gains.mean(axis=1)
    gains["mean, over taught"] = (cells["fine-tuned"] - cells["taught"]).groupby(level=0).mean()
    gains.loc["mean"] = gains.mean()
    rows = [
        (name, *("" if np.isnan(gain) else f"{gain:+.1f}" for gain in row))
        for name, row in gains.iterrows()
    ]
    return _markdown(["Checkpoint", *gains.columns], rows)


def _markdown(header: list[str], rows: list[tuple[str, ...]]) -> str:
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )
