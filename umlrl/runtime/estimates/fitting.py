"""Fit a scikit-learn estimator, and copy its predictions into a tree that compiled code reads.

If the inputs have at most `MAX_GRID_SIZE` combinations, the tree is exact for all of them.
Otherwise it is exact at the training inputs, and piecewise constant between them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.estimates import EstimateTree, HoldoutScore
from ..core.metadata import EstimatedQuery
from ..core.variables import NONE, Domain
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import ModelError
from ..storage.extras import import_ensembles_module, limit_to_one_thread
from .examples import ExampleReservoir

MAX_GRID_SIZE = 1 << 16
HOLDOUT_PERIOD = 5
"""Every fifth episode is held out, beginning with the second."""

type Estimator = Any
"""An object with scikit-learn's `fit` and `predict`, or None for boosted trees."""
type _Predictor = Callable[[FloatArray], FloatArray]


def is_held_out(episodes: IntArray) -> BoolArray:
    """Return for each episode index whether its examples are for scoring instead of fitting."""
    return np.equal(episodes % HOLDOUT_PERIOD, 1)


def fit_tree(examples: ExampleReservoir, estimator: Estimator, seed: int) -> EstimateTree | None:
    """Score a fit on the held-out episodes, then fit on all. Return None if there is no example."""
    query, (inputs, targets, episodes) = examples.query, examples.get_arrays()
    if not len(targets):
        return None
    is_test, score = is_held_out(episodes), None
    with limit_to_one_thread():
        try:
            if is_test.any() and not is_test.all():
                train_inputs, train_targets = inputs[~is_test], targets[~is_test]
                predict = _fit_estimator(query, estimator, train_inputs, train_targets, seed)
                tree = _SurrogateTree(query, predict, train_inputs)
                predictions = tree.predict(inputs[is_test]), predict(inputs[is_test])
                score = compute_score(query, *predictions, targets[is_test], train_targets)
            predict = _fit_estimator(query, estimator, inputs, targets, seed)
            nodes = _SurrogateTree(query, predict, inputs).export_nodes()
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"The estimator can't be fitted to {query.name}: {error}") from error
    return EstimateTree(query.definition, nodes, len(targets), score)


def _fit_estimator(
    query: EstimatedQuery, estimator: Estimator, inputs: FloatArray, targets: FloatArray, seed: int
) -> _Predictor:
    """Return a function from inputs to a number, a literal's code, or the probability of true."""
    kind = query.target.kind
    if np.ptp(targets) == 0:
        return lambda rows: np.full(len(rows), targets[0])
    if estimator is None:
        boosting = import_ensembles_module("sklearn.ensemble")
        cls = boosting.HistGradientBoostingRegressor
        if kind in ("boolean", "name"):
            cls = boosting.HistGradientBoostingClassifier
        # Its early stopping splits by example, so it would validate on episodes that it trains on.
        estimator = cls(max_iter=60, max_leaf_nodes=16, early_stopping=False, random_state=seed)
    model = import_ensembles_module("sklearn.base").clone(estimator, safe=False)
    labels = targets if kind == "real" else targets.astype(np.int64)
    model.fit(_encode_features(query, inputs), labels)

    def predict(rows: FloatArray) -> FloatArray:
        features = _encode_features(query, rows)
        if kind == "boolean" and hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(features))[:, 1]
        values = np.asarray(model.predict(features), float).reshape(len(rows))
        if kind == "name" and not np.isin(values, query.target.codes).all():
            raise ValueError("its values are literals, so it needs a classifier")
        return values.clip(*query.target.bounds) if kind == "boolean" or query.is_time else values

    return predict


def _encode_features(query: EstimatedQuery, rows: FloatArray) -> FloatArray:
    """One-hot encode the columns of `rows` that hold literals or objects."""
    columns = [
        column[:, None] == domain.codes if domain.kind == "name" else column
        for domain, column in zip(query.domains, rows.T, strict=True)
    ]
    return np.column_stack(columns).astype(float) if columns else _pad_empty_features(rows)


def _pad_empty_features(rows: FloatArray) -> FloatArray:
    """Add a constant column if `rows` has none, since scikit-learn requires one."""
    return rows if rows.shape[1] else np.zeros((len(rows), 1))


class _SurrogateTree:
    """An unpruned decision tree that reproduces the predictions of an estimator."""

    def __init__(self, query: EstimatedQuery, predict: _Predictor, inputs: FloatArray) -> None:
        self._axes = list(map(_get_axis_values, query.domains, inputs.T, strict=True))
        shape = list(map(len, self._axes))
        if not shape:
            points = inputs[:1]
        elif math.prod(shape) <= MAX_GRID_SIZE:
            grid = np.unravel_index(np.arange(math.prod(shape)), shape)
            points = np.column_stack([axis[i] for axis, i in zip(self._axes, grid, strict=True)])
        else:
            points = np.unique(inputs, axis=0)
        # scikit-learn's trees use single precision and fixed tolerances, so they get only ranks.
        ranks, values = self._compute_ranks(points), predict(points)
        if not np.isfinite(values).all():
            raise ValueError("it predicts a value that is not finite")
        self._tree = import_ensembles_module("sklearn.tree").DecisionTreeRegressor(random_state=0)
        self._tree.fit(ranks, np.unique(values, return_inverse=True)[1])
        self._leaf_values = np.zeros(self._tree.tree_.node_count)
        self._leaf_values[self._tree.apply(ranks)] = values

    def predict(self, rows: FloatArray) -> FloatArray:
        leaves: IntArray = self._tree.apply(self._compute_ranks(rows))
        return self._leaf_values[leaves]

    def export_nodes(self) -> FloatArray:
        """Return `EstimateTree.nodes`, with thresholds converted from ranks to values."""
        tree, thresholds = self._tree.tree_, self._leaf_values.copy()
        inputs = np.where(tree.children_left < 0, NONE, tree.feature)
        for index, axis in enumerate(self._axes):
            ranks = tree.threshold[inputs == index]
            thresholds[inputs == index] = np.interp(ranks, np.arange(len(axis)), axis)
        return np.column_stack([inputs, thresholds, tree.children_left, tree.children_right])

    def _compute_ranks(self, rows: FloatArray) -> FloatArray:
        ranks = np.empty_like(rows)
        for index, axis in enumerate(self._axes):
            ranks[:, index] = np.interp(rows[:, index], axis, np.arange(len(axis)))
        return _pad_empty_features(ranks)


def _get_axis_values(domain: Domain, column: FloatArray) -> FloatArray:
    """Return the sorted grid coordinates of an input, given its training `column`."""
    if domain.kind in ("boolean", "name"):
        return np.array(domain.codes or (0, 1), float)
    if domain.kind == "integer" and np.ptp(column) < MAX_GRID_SIZE:
        return np.arange(column.min(), column.max() + 1)
    return np.unique(column)


def compute_score(
    query: EstimatedQuery,
    tree_predictions: FloatArray,
    estimator_predictions: FloatArray,
    targets: FloatArray,
    train_targets: FloatArray,
) -> HoldoutScore:
    """Score both predictions, and the best constant for `train_targets`, against `targets`."""
    predictions = tree_predictions, estimator_predictions
    if query.result.kind in ("boolean", "name"):
        mode = np.bincount(train_targets.astype(int)).argmax()
        scores = [float(np.mean(np.round(values) == targets)) for values in (*predictions, mode)]
        return HoldoutScore("accuracy", len(targets), *scores)
    errors = (values - targets for values in (*predictions, train_targets.mean()))
    return HoldoutScore("rmse", len(targets), *(math.sqrt(np.mean(error**2)) for error in errors))
