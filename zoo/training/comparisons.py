"""The recipes that a model is shown beside: published form, baselines and ablation."""

from dataclasses import replace

from zoo.checkpoint.config import Config
from zoo.training.recipe import Recipe

# How the data is read and scored, which stays the same for every model.
_PROTOCOL = ("metric", "batch_size", "class_weights")
# Below this many features, dropping one loses too much of a node.
WIDE = 100


def dropouts(width: int) -> dict[str, float]:
    """Untuned rates for an input of this width."""
    if width < WIDE:
        return {"dropout": 0.0, "hidden_dropout": 0.1}
    return {"dropout": 0.5, "hidden_dropout": 0.5}


def baselines(recipe: Recipe, config: Config) -> dict[str, Recipe]:
    """An untuned GCN and MLP, on the undirected graph."""
    # An epoch of a graph task is many steps, so the default number would only cost time.
    shared = _PROTOCOL + (("epochs", "patience") if config.task == "graph" else ())
    training = {name: recipe.training[name] for name in shared if name in recipe.training}
    options = dropouts(config.in_feats or 0)
    plain = replace(recipe, options=options, training=training | {"directed": False}, notes=None)
    return {"GCN": replace(plain, architecture="gcn"), "MLP": replace(plain, architecture="mlp")}


def comparisons(recipe: Recipe, config: Config) -> dict[str, Recipe]:
    # A recipe's class weights were tuned for its own model, and can cost a baseline many points.
    plain = replace(recipe, training=recipe.training | {"class_weights": "none"})
    others = baselines(plain, config)
    others = {"published form": replace(others["GCN"], architecture=recipe.architecture)} | others
    if recipe.architecture == "gunet":
        others["without gPool"] = replace(recipe, options=recipe.options | {"pool": False})
    elif recipe.architecture == "pcnet" and recipe.options.get("t") != 0:
        others["without the heat kernel"] = replace(recipe, options=recipe.options | {"t": 0.0})
    if recipe.training.get("distillation"):
        untaught = recipe.training | {"distillation": 0.0}
        others["without distillation"] = replace(recipe, training=untaught)
    return others
