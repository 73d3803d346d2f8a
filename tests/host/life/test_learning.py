"""The parts of training, each alone."""

from dataclasses import replace

import numpy as np
import pytest
from distributed import LocalCluster
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from wirewatch.errors import InputError, SetupError
from wirewatch.life import folds as folds_module
from wirewatch.life.censoring import complete_lives, lives_beyond
from wirewatch.life.folds import Folds, assign_folds, workers
from wirewatch.life.learners import DEFAULT, PAPER, Learner
from wirewatch.life.search import BayesianSearch, SearchTrial, propose
from wirewatch.life.training import most_diverse

_RANDOM = np.random.default_rng(0)
FEATURES = _RANDOM.random((240, 3)).astype(np.float32)
TARGETS = (FEATURES[:, 0] * FEATURES[:, 1]).astype(np.float32)
FOLDS = Folds(FEATURES, TARGETS, np.arange(240) % 3, seed=0)
BOWL = Learner(None, {"x": 0, "y": 0, "kind": "a"}, {"x": range(20), "y": range(20), "kind": ("a", "b")})


def bowl(setting):
    return 1 + ((setting["x"] - 13) ** 2 + (setting["y"] - 6) ** 2) / 50 + (setting["kind"] == "a")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "setting", "reference"),
    [
        *(
            ("SVM", setting, SVR(**setting))
            for setting in (
                {"kernel": kernel, "gamma": 1.5, "coef0": 0.5} for kernel in ("rbf", "poly", "linear")
            )
        ),
        ("KNN", {"neighbours": 4}, KNeighborsRegressor(4)),
        (
            "DNN",
            {"layers": 2, "units": 8, "l2": 0.01, "learning_rate": 0.01, "batch": 40, "epochs": 5},
            MLPRegressor(
                hidden_layer_sizes=(8, 8),
                alpha=0.01,
                learning_rate_init=0.01,
                batch_size=40,
                max_iter=5,
                random_state=3,
            ),
        ),
    ],
)
def test_stored_learners_predict_what_scikit_learn_does(name, setting, reference):
    stored = PAPER.learners[name].fit(FEATURES[:200], TARGETS[:200], 3, **setting)
    expected = reference.fit(FEATURES[:200], TARGETS[:200]).predict(FEATURES[200:])
    np.testing.assert_allclose(stored.predict(FEATURES[200:]), expected, atol=1e-4)


def test_folds_keep_an_asset_together_and_share_out_the_labelled():
    asset = np.arange(40).repeat(3)
    fold = assign_folds(asset, asset < 10, 5, seed=1)
    assert (np.ptp(fold.reshape(40, 3), axis=1) == 0).all()
    assert np.bincount(fold[asset < 10]).tolist() == [6] * 5


def test_out_of_fold_predictions_never_saw_their_fold():
    folds = replace(FOLDS, targets=FOLDS.fold.astype(np.float32))
    unseen = folds.fit({"KNN": (PAPER.learners["KNN"], {"neighbours": 1})})["KNN"].unseen
    assert (unseen != folds.targets).all()


def test_the_worse_of_two_alike_learners_is_dropped():
    correlations = np.array(
        [[1, 0.7, 0.99, 0.8], [0.7, 1, 0.7, 0.9], [0.99, 0.7, 1, 0.8], [0.8, 0.9, 0.8, 1]]
    )
    assert most_diverse(correlations, [2, 9, 1, 3], 3) == [1, 2, 3]
    assert most_diverse(correlations, [2, 9, 1, 3], 2) == [2, 3]


def test_a_dask_cluster_does_the_fits_and_gives_the_same_result():
    plan = {name: (learner, learner.initial) for name, learner in DEFAULT.learners.items()}
    with workers(1, None):
        here = FOLDS.fit(plan)
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with workers(None, cluster.scheduler_address):
            there = FOLDS.fit(plan)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 3 * len(plan)
    for name in plan:
        np.testing.assert_array_equal(here[name].unseen, there[name].unseen)


def test_a_cluster_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr(folds_module, "_CLUSTER_WAIT_S", 1)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(SetupError, match="no working Dask cluster"),
        workers(None, cluster.scheduler_address),
    ):
        pass


def test_the_search_usually_finds_the_bottom_of_a_bowl():
    def least(seed):
        trials = []
        for _ in range(22):
            setting = propose(BOWL, trials, seed)
            trials.append(SearchTrial(setting=setting, error=bowl(setting)))
        return min(trial.error for trial in trials)

    # 5 of the 800 settings are this good, which 22 random draws would find about one time in eight.
    assert np.median([least(seed) for seed in range(7)]) <= 1.02


def search(journal, evaluated, *, stop_after=None, fingerprint="data", deadline=np.inf):
    def evaluate(plan):
        if plan and len(evaluated) == stop_after:
            raise KeyboardInterrupt
        evaluated.extend(setting for _, setting in plan.values())
        return {name: bowl(setting) for name, (_, setting) in plan.items()}

    found = BayesianSearch(0, fingerprint, journal).run({"bowl": BOWL}, evaluate, rounds=7, deadline=deadline)
    return found["bowl"][1]


def test_a_resumed_search_repeats_nothing_and_ends_the_same(tmp_path):
    whole, parts, other = [], [], []
    best = search(None, whole)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path / "journal", parts, stop_after=5)
    assert search(tmp_path / "journal", parts) == best
    assert parts == whole
    search(tmp_path / "journal", other, fingerprint="other data")
    assert other == whole


def test_a_search_out_of_time_keeps_the_initial_setting():
    evaluated = []
    assert search(None, evaluated, deadline=0) == BOWL.initial
    assert evaluated == []


def test_journals_of_version_1_open_and_newer_ones_are_refused(tmp_path):
    path = tmp_path / "journal"
    path.write_text(
        '{"version":1,"fingerprint":"f","trials":{"KNN":[{"setting":{"neighbours":3},"error":0.1}]}}'
    )
    assert BayesianSearch(0, "f", path).trials == {"KNN": [SearchTrial(setting={"neighbours": 3}, error=0.1)]}
    path.write_text('{"version":2}')
    with pytest.raises(InputError, match="newer"):
        BayesianSearch(0, "f", path)


def test_censored_lives_are_completed_without_bias():
    random = np.random.default_rng(0)
    features = random.random((2000, 1)).astype(np.float32)
    lives = (0.2 + 0.4 * features[:, 0]) * random.uniform(0.5, 1.5, 2000)
    watched = random.uniform(0, 1, 2000)
    censored, bounds = watched < lives, np.minimum(lives, watched)
    completed = complete_lives(Folds(features, bounds, np.arange(2000) % 3, 0), censored).targets
    assert lives[~censored].mean() < lives.mean() - 0.03
    assert completed.mean() == pytest.approx(lives.mean(), abs=0.01)
    assert (completed >= bounds - 1e-6).all()
    drawn = lives_beyond(bounds, censored, 0.2 + 0.4 * features[:, 0], random)
    assert drawn.std() == pytest.approx(lives.std(), rel=0.05)
