import copy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import references as ref
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from torch.testing import assert_close

import zoo
from zoo.training import evaluation, fitting
from zoo.training.loop import Trainer
from zoo.training.optimizer import Optimizer
from zoo.training.settings import Training
from zoo.training.universal.distillation import lesson

ARCHITECTURES = ["pcnet", "gunet", "gcn", "mlp"]


def fitted(architecture="pcnet", data=None, options=None, **settings):
    data = data or ref.communities()
    model = zoo.create(architecture, task=data.task, **options or {})
    return model, zoo.fit(model, data, **{"epochs": 15} | settings)


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_learns_nodes(architecture):
    data = ref.communities(300, signal=3)
    model, _ = fitted(architecture, data, {"dropout": 0}, epochs=40)
    assert zoo.evaluate(model, data)["accuracy"] > 0.85 and not model.training


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_learns_graphs(architecture):
    data = ref.rings_and_stars()
    model, _ = fitted(architecture, data, batch_size=8, edge_dropout=0.1, average=0.5)
    assert zoo.evaluate(model, data)["accuracy"] == 1
    assert model.predict(data).label.tolist() == data.labels
    assert len(model.embed(data)) == 40


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("sizes", [{}, {"in_feats": 8, "num_classes": 3}])
def test_the_seed_decides_the_weights(architecture, sizes):
    first, again, other = (
        fitted(architecture, None, sizes, seed=s, epochs=3)[0] for s in (1, 1, 2)
    )
    assert same_weights(first, again) and not same_weights(first, other)


def test_fit_leaves_the_callers_random_state():
    before = torch.get_rng_state()
    fitted()
    assert torch.equal(torch.get_rng_state(), before)


def test_test_labels_play_no_part():
    data = ref.communities(train=range(60), val=range(60, 90), test=range(90, 120))
    labels = data.labels.copy()
    labels[90:] = np.roll(labels[90:], 1)
    settings = {"consistency": 1, "distillation": 1, "class_weights": "balanced", "average": 0.9}
    (a, first), (b, second) = (
        fitted(data=d, **settings) for d in (data, data.replace(labels=labels))
    )
    assert same_weights(a, b) and first.equals(second)
    assert a.config.results.shipped != b.config.results.shipped


@pytest.mark.parametrize("average", [0, 0.9])
def test_keeps_the_best_validation_epoch(average):
    data = ref.communities(signal=0.5, agree=0.3)
    model, history = fitted(data=data, epochs=60, patience=None, lr=0.1, average=average, seed=1)
    assert len(history) == 60 and history.kept.sum() == 1
    best = history.val_score.max()
    assert zoo.evaluate(model, data, rows="val")["accuracy"] == best
    assert same_weights(
        model, fitted(data=data, epochs=history.kept.idxmax(), lr=0.1, average=average, seed=1)[0]
    )
    assert history.kept.idxmax() < 60


def test_stops_when_patience_runs_out():
    assert len(fitted(lr=0, epochs=50, patience=4)[1]) == 5


def test_ctrl_c_keeps_the_best_weights_so_far(notes):
    def interrupt(history):
        if len(history.loss) == 6:
            raise KeyboardInterrupt

    model, history = fitted(epochs=100, on_epoch=interrupt)
    assert len(history) == 6 and same_weights(model, fitted(epochs=6)[0])
    assert "Interrupted" in notes.text


@pytest.mark.parametrize(
    "setting",
    [
        {"consistency": 50},
        {"distillation": 1},
        {"average": 0.9},
        {"edge_dropout": 0.5},
        {"label_smoothing": 0.5},
        {"class_weights": "balanced"},
        {"sparsity": 0.01},
    ],
)
def test_each_setting_changes_training(setting):
    data = ref.communities(train=[0, 3, 6, 9, 1, 2], val=range(30, 60))
    plain, changed = (fitted(data=data, epochs=5, **s)[1] for s in ({}, setting))
    assert plain.val_loss.iloc[-1] != changed.val_loss.iloc[-1]


def test_distillation_reads_the_training_labels_alone():
    data = ref.communities()  # no split is given, so `predict` would read every label
    named = data.replace(train=data.train, val=data.val, test=data.test)
    wanted = zoo.load("pcnet-universal").probabilities(named)
    assert_close(lesson(fitted(data=data, epochs=1)[0], data), wanted)


def test_a_distilled_model_repeats_its_teacher():
    data = ref.communities(200, width=64, signal=2, train=range(12), val=range(12, 30))
    wanted = zoo.load("pcnet-universal").predict(data).label
    settings = {"options": {"dropout": 0, "hidden_dropout": 0}, "epochs": 100, "select": "last"}
    alone, taught = (fitted("mlp", data, distillation=w, **settings)[0] for w in (0, 5))
    shares = [(model.predict(data).label == wanted).mean() for model in (alone, taught)]
    assert shares[0] < 0.7 and shares[1] > 0.9


def test_a_paused_run_goes_on_as_if_it_had_not():
    data, model = ref.communities(signal=0.1), zoo.create("pcnet")
    settings = fitting.resolved(Training(epochs=30), model.config, data)
    fitting.prepare(model, data, settings)
    loop = fitting.trainer(model, data, settings)
    assert loop.run(until=20).best < 19
    whole, history = fitted(data=data, epochs=30)
    assert loop.run().loss == history.loss.tolist() and same_weights(model, whole)


def test_the_last_epoch_can_be_kept():
    data = ref.communities(signal=0.3)
    best, last = (
        fitted(data=data, epochs=40, patience=5, lr=0.1, select=s) for s in ("loss", "last")
    )
    assert len(best[1]) < 40 and last[1].kept.tolist() == [False] * 39 + [True]
    assert zoo.evaluate(last[0], data, rows="val")["accuracy"] == last[1].val_score.iloc[-1]


def test_the_optimizer_is_adam_with_three_groups():
    ours, theirs = (zoo.load("pcnet-digits").network for _ in range(2))
    settings = Training(lr=0.1, weight_decay=0.2, head_lr=0.03, head_decay=0.4, filter_lr=0.005)
    groups = [
        {"params": part.parameters(), "lr": lr, "weight_decay": decay}
        for part, lr, decay in [
            (theirs.stem, 0.1, 0.2),
            (theirs.head, 0.03, 0.4),
            (theirs.filter, 0.005, 0),
        ]
    ]
    for network, optimizer in (
        (ours, Optimizer(ours, settings)),
        (theirs, torch.optim.Adam(groups)),
    ):
        for _ in range(3):
            network.zero_grad()
            sum(weight.cos().sum() for weight in network.parameters()).backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_sparsity_is_a_group_lasso_on_the_weights_of_each_feature(architecture):
    ours = zoo.create(architecture, 11, 3).network
    theirs = copy.deepcopy(ours)
    (first,) = (weight for weight in theirs.parameters() if len(weight) == 11)
    for network, optimizer, sparsity in (
        (ours, Optimizer(ours, Training(lr=0.1, weight_decay=0, sparsity=0.7)), 0),
        (theirs, torch.optim.Adam(theirs.parameters(), 0.1), 0.7),
    ):
        for _ in range(3):
            network.zero_grad()
            loss = sum((weight + 1).cos().sum() for weight in network.parameters())
            (loss + sparsity * first.norm(dim=1).sum()).backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-3)


def test_sparsity_is_refused_where_no_weight_belongs_to_a_feature():
    with pytest.raises(zoo.ZooError, match="sparsity is a setting for"):
        zoo.finetune("pcnet-universal", ref.communities(), sparsity=0.1)


def test_label_smoothing_with_class_weights_favours_no_class():
    # Balanced classes and no signal: the best logits are equal, whatever the smoothing.
    targets = torch.tensor([0] * 30 + [1] * 5 + [2])
    feed = SimpleNamespace(train_targets=targets)
    settings = Training(class_weights="balanced", label_smoothing=0.3)
    logits = torch.zeros(3, requires_grad=True)
    loop = Trainer(torch.nn.Linear(1, 1), feed, settings, 3)
    loop.fit_loss(logits.expand(36, 3), targets).backward()
    assert_close(logits.grad, torch.zeros(3))


def test_weights_from_a_users_own_loop_are_not_redrawn():
    model = zoo.create("pcnet", 8, 3)
    torch.nn.init.constant_(model.network.stem.weight, 0.25)
    zoo.fit(model, ref.communities(), epochs=1, lr=0)
    assert (model.network.stem.weight == 0.25).all()


def test_scaling_and_direction_belong_to_the_checkpoint(tmp_path):
    data = ref.communities(directed=True)
    fitted(data=data, normalize="l1")[0].save(tmp_path)
    model = zoo.load(tmp_path)
    assert model.config.options["direction"] == "both"
    plain = zoo.Data(data.graph, 7 * data.features)
    assert_close(model.probabilities(plain), model.probabilities(data))
    assert_close(
        model(data.graph, torch.tensor(plain.features)).softmax(1), model.probabilities(data)
    )


def test_sparse_and_dense_features_agree():
    base = ref.communities()
    wide = scipy.sparse.random(120, 400, 0.02, "csr", np.float32, 0)
    model, _ = fitted(data=base.replace(features=wide))
    dense = model(base.graph, torch.tensor(wide.toarray())).softmax(1)
    assert_close(model.probabilities(base.replace(features=wide)), dense)


def test_tables_carry_ids_and_class_names_and_take_a_new_node():
    base, ids = ref.communities(), [f"n{i}" for i in range(120)]
    data = zoo.Data(base.graph, base.features, np.array(["x", "y", "z"])[base.labels], ids=ids)
    model, _ = fitted(data=data)
    table, embeddings = model.train().predict(data), model.embed(data)
    assert model.training and list(table) == ["label", "p_x", "p_y", "p_z"]
    assert table.index.tolist() == ids == embeddings.index.tolist()
    assert embeddings.shape == (120, 64) and set(embeddings.dtypes) == {np.dtype("float32")}
    grown = ref.dgl.add_edges(base.graph, [120, 120], [1, 4])
    features = np.vstack([base.features, 4 * np.eye(1, 8, 1)])
    assert model.predict(zoo.Data(grown, features, ids=[*ids, "new"])).label["new"] == "y"


def test_numpy_options_and_both_meanings_of_one_survive_saving(tmp_path):
    options = {"hidden": np.int64(5), "ratios": [1.0, np.float32(0.6), np.int32(1)]}
    data = ref.communities(25 * 3)
    model, _ = fitted("gunet", data, options, epochs=np.int64(2), lr=np.float32(0.01))
    model.save(tmp_path)
    loaded = zoo.load(tmp_path)
    levels = loaded.network.encode(*loaded.inputs(data))
    assert [len(level.feat) for level in levels] == [75, 75, 45, 1]
    pd.testing.assert_frame_equal(loaded.predict(data), model.predict(data))


def test_changed_weights_are_saved_without_the_old_scores(tmp_path):
    model, _ = fitted()
    torch.nn.init.zeros_(model.network.head.weight)
    model.save(tmp_path)
    assert zoo.load(tmp_path).config.results is None


def test_a_registered_architecture_trains_saves_loads_and_fine_tunes(tmp_path):
    @zoo.register("mine")
    class Mine(torch.nn.Module):
        def __init__(self, in_feats, num_classes, width=4):
            super().__init__()
            self.first = zoo.nn.UNetConv(in_feats, width)
            self.last = torch.nn.Linear(width, num_classes)

        def forward_features(self, graph, feat, edge_weight=None):
            return self.first(graph, feat, edge_weight)

        def forward(self, graph, feat, edge_weight=None):
            return self.last(self.forward_features(graph, feat, edge_weight))

    try:
        data = ref.communities(edge_weight=np.arange(480.0))
        model, _ = fitted("mine", data, {"width": 7}, lr=0.1)
        model.save(tmp_path)
        assert zoo.load(tmp_path).embed(data).shape == (120, 7)
        assert zoo.evaluate(tmp_path, data)["accuracy"] > 0.8
        assert zoo.finetune(model, ref.rings_and_stars(), epochs=2).predict(
            data.replace(features=None)
        ).shape == (1, 3)
    finally:
        del zoo.architectures.registry.ARCHITECTURES["mine"]
    with pytest.raises(zoo.ZooError, match="zoo.register"):
        zoo.load(tmp_path)


@pytest.mark.parametrize(
    ("options", "changes", "settings", "message"),
    [
        ({}, {"labels": None}, {}, "two classes"),
        ({"task": "graph"}, {}, {}, "task='node'"),
        ({"in_feats": 5, "num_classes": 3}, {}, {}, "5 features, but the data has 8"),
        ({}, {}, {"epoch": 3}, "Did you mean epochs"),
        ({}, {}, {"lr": -1}, "lr"),
        ({}, {}, {"metric": "roc_auc"}, "two classes"),
        ({}, {}, {"device": "abacus"}, "abacus"),
        ({}, {}, {"lr": 1e30}, "not finite"),
    ],
)
def test_bad_calls(options, changes, settings, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.fit(zoo.create("pcnet", **options), ref.communities().replace(**changes), **settings)


@given(st.integers(2, 4), st.integers(0, 1000))
def test_scores_agree_with_scikit_learn(classes, seed):
    random = np.random.default_rng(seed)
    truth = np.r_[0, 1, random.integers(classes, size=20)]
    p = random.dirichlet(np.ones(classes), 6)[random.integers(6, size=22)].astype(np.float32)
    scores = evaluation.scores(truth, p, list(range(classes)))
    assert scores["accuracy"] == pytest.approx(sk.accuracy_score(truth, p.argmax(1)))
    assert scores["macro_f1"] == pytest.approx(sk.f1_score(truth, p.argmax(1), average="macro"))
    if classes == 2:
        assert scores["roc_auc"] == pytest.approx(sk.roc_auc_score(truth, p[:, 1]))


def test_evaluate_never_passes_training_rows_off_as_held_out():
    data = ref.communities()
    model, _ = fitted(data=data)
    assert zoo.evaluate(model, data.replace(test=data.test[:5]))["rows"] == 5
    with pytest.raises(zoo.ZooError, match="5 of these test rows were used to train"):
        zoo.evaluate(model, data.replace(test=data.train[:5]))
    changed = ref.communities(150)
    with pytest.raises(zoo.ZooError, match='rows="all"'):
        zoo.evaluate(model, changed)
    assert zoo.evaluate(model, changed, rows="all")["rows"] == 150
    assert zoo.evaluate(model, changed.replace(test=range(120, 150)))["rows"] == 30
    with pytest.raises(zoo.ZooError, match="split 0"):
        zoo.evaluate("pcnet-digits", zoo.load_dataset("digits", 1))
