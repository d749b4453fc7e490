"""What cards say about each built-in architecture, and what its paper does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from zoo.checkpoint.config import Config


@dataclass(frozen=True)
class Rule:
    """A setting departs from the paper unless it is among `published`. `{}` is its value."""

    published: tuple[Any, ...]
    departure: str


@dataclass(frozen=True)
class Method:
    """`rules` cover options and training settings alike; `remarks` are further departures."""

    title: str
    summary: str
    citations: tuple[str, ...] = ()
    rules: dict[str, Rule] = field(default_factory=dict)
    remarks: Callable[[Config], Iterator[str]] = lambda config: iter(())
    template: str = "card.md.jinja"


PC_CONV = """@inproceedings{li2024pcconv,
  title = {{PC-Conv}: Unifying Homophily and Heterophily with Two-Fold Filtering},
  author = {Li, Bingheng and Pan, Erlin and Kang, Zhao},
  booktitle = {AAAI Conference on Artificial Intelligence},
  pages = {13437--13445},
  year = {2024},
  doi = {10.1609/aaai.v38i12.29246}
}"""
GRAPH_U_NETS = """@inproceedings{gao2019graph,
  title = {Graph {U-Nets}},
  author = {Gao, Hongyang and Ji, Shuiwang},
  booktitle = {International Conference on Machine Learning},
  pages = {2083--2092},
  year = {2019}
}"""
GRAPH_ANY = """@inproceedings{zhao2025fully,
  title = {Fully-inductive Node Classification on Arbitrary Graphs},
  author = {Zhao, Jianan and Zhu, Zhaocheng and Galkin, Mikhail and Mostafa, Hesham
    and Bronstein, Michael and Tang, Jian},
  booktitle = {International Conference on Learning Representations},
  year = {2025}
}"""
GCN = """@inproceedings{kipf2017semi,
  title = {Semi-Supervised Classification with Graph Convolutional Networks},
  author = {Kipf, Thomas N. and Welling, Max},
  booktitle = {International Conference on Learning Representations},
  year = {2017}
}"""
CRITICAL_LOOK = """@inproceedings{platonov2023critical,
  title = {A Critical Look at the Evaluation of {GNNs} under Heterophily:
           Are We Really Making Progress?},
  author = {Platonov, O. and Kuznedelev, D. and Diskin, M. and Babenko, A. and Prokhorenkova, L.},
  booktitle = {International Conference on Learning Representations},
  year = {2023}
}"""

_SHARED = {
    "norm": Rule(("none",), "Hidden layers have {} normalisation."),
    "consistency": Rule(
        (0,), "Training adds a consistency loss (weight {}) that also covers unlabelled nodes."
    ),
    "distillation": Rule(
        (0,),
        "Training also imitates (weight {}) what pcnet-universal predicts at every node from the "
        "training labels.",
    ),
    "average": Rule((0,), "The weights are a moving average over training (decay {})."),
    "label_smoothing": Rule((0,), "Training smooths the labels by {}."),
    "sparsity": Rule((0,), "A group lasso (weight {}) silences features that say little."),
    "class_weights": Rule(("none",), "The loss has {} class weights."),
    "hops": Rule((False,), "It trained on stored hops, so dropout came after the filter."),
    "parts": Rule((None,), "It trained on {} subgraphs, without some of the arcs between them."),
    "freeze": Rule((False,), "Part of the network was frozen in training."),
}
_EDGE_DROPOUT = {"edge_dropout": Rule((0,), "Training drops edges at a rate of {}.")}


def _pcnet_remarks(config: Config) -> Iterator[str]:
    if config.options.get("terms") == 1:
        yield "With one term the filter only scales each node's own signal: it uses no edges."
    if config.options.get("terms") == 2:
        yield "The filter is only first-order (2 terms): each layer reaches one hop."
    if config.options.get("t") == 0:
        yield "The filter has no heat kernel (t = 0), which is half of what defines PC-Conv."
    if config.options.get("order") == 1 and 0 < config.options.get("t", 0) < 0.1:
        yield "With order 1 and so small a t, the filter is close to first-order."
    if config.options.get("local") and config.options.get("amounts"):
        yield "The branch beside the stack also reads how many non-zero features nodes have."
    if isinstance(theta := config.options.get("theta"), list):
        yield f"θ starts at {theta}, then zeros; in the paper all its entries start alike."
    if config.directed:
        ways = {
            "reverse": "an arc u → v carries v's features to u",
            "both": "each way of an arc has a filter of its own",
        }
        way = ways.get(
            str(config.options.get("direction")), "an arc u → v carries u's features to v"
        )
        yield f"Edges are directed: {way}. The paper's filter is for undirected graphs."
    if config.task == "graph":
        yield "A readout classifies whole graphs; the paper classifies nodes."


def _gunet_remarks(config: Config) -> Iterator[str]:
    if config.options.get("pool", True):
        if config.options.get("power") == "normalized":
            yield (
                "Graph power squares the normalised adjacency, not the raw one: the links are the "
                "same, and their weights stay bounded."
            )
        yield "gPool keeps every node that ties with the k-th score, so node order does not matter."
    if config.task == "node" and config.options.get("activation", "none") != "none":
        yield f"The activation is {config.options['activation']}; on nodes the paper has none."
    if config.directed:
        yield "Edges are directed; the paper's graphs are undirected."


METHODS = {
    "pcnet": Method(
        "PCNet",
        "Its PC-Conv filter joins a local low-pass filter with a heterophilic heat kernel, so it "
        "suits graphs whose neighbours agree and graphs whose neighbours differ.",
        (PC_CONV,),
        {
            "layers": Rule((1,), "It stacks {} PC-Conv layers; the paper has one, at the end."),
            "hidden": Rule((64,), "The hidden width is {}, not 64."),
            "activation": Rule(("none",), "The activation is {}; the published form is linear."),
            "stem": Rule((False,), "A plain linear layer comes before the stack."),
            "root": Rule((False,), "Each layer adds a linear map of the node's own features."),
            "skip": Rule(("none",), "Skip connections join the layers by their {}."),
            "local": Rule(
                (0,), "A branch beside the stack (share {}) reads own features and degrees."
            ),
            "self_loops": Rule((1,), "Self-loops have the weight {}, not 1."),
            "node_dropout": Rule((0,), "Training drops whole nodes before the filter, at {}."),
            **_SHARED,
            **_EDGE_DROPOUT,
        },
        _pcnet_remarks,
    ),
    "gunet": Method(
        "Graph U-Net",
        "It pools the graph to its highest-scoring nodes (gPool), convolves each coarser graph, "
        "and unpools back through skip connections.",
        (GRAPH_U_NETS,),
        {
            "pool": Rule((True,), "It does not pool: every convolution runs on the input graph."),
            "power": Rule(("counts", "normalized"), "Pooled graphs get no graph power."),
            "self_loops": Rule((2,), "Self-loops have the weight {}, not 2."),
            "branch_scale": Rule((1,), "Each unpooled branch is scaled by {} at its skip."),
            "residual": Rule((False,), "Each hidden convolution has a residual connection."),
            **_SHARED,
        },
        _gunet_remarks,
    ),
    "universal": Method(
        "The universal model",
        "Closed-form experts read filtered views of the graph, and a pretrained mixer weighs them "
        "and corrects the result with PC-Conv layers.",
        (PC_CONV, GRAPH_ANY),
        template="universal.md.jinja",
    ),
    "gcn": Method(
        "GCN",
        "It is a baseline whose layers average each node's features with its neighbours'.",
        (GCN,),
        {
            "layers": Rule((2,), "It has {} layers, not 2."),
            "hidden": Rule((16,), "The hidden width is {}, not 16."),
            "activation": Rule(("relu",), "The activation is {}, not ReLU."),
            **_SHARED,
            **_EDGE_DROPOUT,
        },
    ),
    "mlp": Method("MLP", "It is a baseline whose layers do not use the edges."),
}


def method_of(architecture: str) -> Method:
    own = "This architecture is not part of dgl-zoo: register its class before loading."
    return METHODS.get(architecture) or Method(architecture, own)
