"""`Autoencoder` in scikit-learn."""

import pickle
from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import autoenc
from autoenc import Autoencoder


@parametrize_with_checks([Autoencoder(epochs=2)])
def test_scikit_learns_check_passes(estimator: Autoencoder, check: Callable[[Autoencoder], None]) -> None:
    check(estimator)


def test_codes_in_a_pipeline_tell_digits_apart() -> None:
    train, test, known, wanted = train_test_split(*load_digits(return_X_y=True), random_state=0)
    pipeline = make_pipeline(
        Autoencoder(n_components=12, epochs=30), StandardScaler(), LogisticRegression(max_iter=500)
    )
    assert clone(pipeline).fit(train, known).score(test, wanted) > 0.85


def test_a_search_prefers_the_code_that_can_hold_the_data(rows: np.ndarray) -> None:
    search = GridSearchCV(Autoencoder(epochs=30), {"n_components": [1, 3]}, cv=2).fit(rows)
    assert search.best_params_ == {"n_components": 3}
    assert search.transform(rows).shape == (400, 3)


def test_odd_rows_have_the_lowest_score_samples(rows: np.ndarray) -> None:
    odd = rows.copy()
    odd[17, ::2] += 30
    assert Autoencoder(epochs=30).fit(rows).score_samples(odd).argmin() == 17


def test_frames_come_out_with_their_index(frame: pd.DataFrame) -> None:
    codes = Autoencoder(epochs=1, n_components=2).set_output(transform="pandas").fit_transform(frame[100:])
    assert (list(codes.columns), codes.index[0]) == (["autoencoder0", "autoencoder1"], 100)


def test_targets_are_learnt_in_place_of_the_inputs(rows: np.ndarray) -> None:
    targets = rows[:, :2] * -10
    outputs = Autoencoder(epochs=40).fit(rows, targets=targets).model_.reconstruct(rows)
    assert np.mean((outputs - targets) ** 2) < 0.05 * targets.var(axis=0).mean()


def test_training_goes_on_from_a_model(of_rows: autoenc.Model, rows: np.ndarray) -> None:
    further = clone(Autoencoder(init=of_rows, epochs=1, learning_rate=1e-4)).fit(rows)
    assert further.score(rows) > 0.1 * Autoencoder(epochs=1, learning_rate=1e-4).fit(rows).score(rows)


def test_partial_fit_learns_from_parts(frame: pd.DataFrame) -> None:
    learner = Autoencoder().partial_fit(frame[:200])
    first = learner.score(frame)
    for start in [200, 400, 0] * 12:
        learner.partial_fit(frame[start : start + 200 - start // 100])
    assert learner.score(frame) > 0.3 * first
    assert len(learner.history_) == 37


def test_partial_fit_in_halves_equals_one_pass_even_across_a_pickle(rows: np.ndarray) -> None:
    settings = {"shuffle": False, "data.scaling": "none", "warmup_steps": 0}
    whole = Autoencoder("[model]\nencoder = [{ type = 'dense', units = 3 }]", batch_size=50, settings=settings)
    halves = pickle.loads(pickle.dumps(clone(whole).partial_fit(rows[:200]))).partial_fit(rows[200:])
    assert_array_equal(halves.transform(rows), whole.partial_fit(rows).transform(rows))


def test_a_failed_fit_leaves_the_estimator_as_it_was(rows: np.ndarray) -> None:
    estimator = Autoencoder(epochs=1)
    with pytest.raises(autoenc.DataError):
        estimator.fit(rows * np.inf)
    with pytest.raises(NotFittedError):
        estimator.transform(rows)
    before = estimator.fit(rows).transform(rows)
    with pytest.raises(autoenc.NonFiniteError):
        estimator.set_params(learning_rate=1e30, epochs=5).fit(rows[:, :5])
    assert_array_equal(estimator.transform(rows), before)
