"""Picks a specialist for an embedded request, and works out from the examples when a pick can be trusted.

Kernel ridge regression scores each specialist: near 1 among its examples, and near 0 far from them. The likeness of its
closest example is added. Stray messages compete too, as "nobody". A pick's margin is its lead over the runner-up.
What the fit would say of examples that it had not seen has a closed form, so calibration needs no refitting.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Vectors = Sequence[Sequence[float]]

PRECISION = 0.98
RIDGE = 0.1
NEAREST_WEIGHT = 0.5
# The requests that belong to nobody, against those of one specialist. There are two kinds, and this many of each.
STRANGER_TRAFFIC = 0.5


class Classifier:
    def __init__(self, specialists: Mapping[str, Vectors], strays: Vectors, follow_ups: Vectors) -> None:
        groups = [*specialists.values(), strays]
        self._names = list(specialists)
        self._nobody = len(specialists)
        self._points = _unit([vector for group in groups for vector in group])
        self._labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        self._starts = np.searchsorted(self._labels, np.arange(len(groups)))
        self._follow_ups = _unit(follow_ups)
        targets = np.eye(len(groups))[self._labels]
        targets[:, self._nobody] = 0
        likeness = _likeness(self._points, self._points)
        inverse = np.linalg.inv(_kernel(likeness) + RIDGE * np.eye(len(likeness)))
        self._weights = inverse @ targets
        np.fill_diagonal(likeness, 0)
        self._threshold = self._calibrate(inverse, targets, self._nearest(likeness))
        self.is_usable = math.isfinite(self._threshold)

    def pick(self, request: Sequence[float], has_history: bool) -> str | None:
        vector = _unit([request])
        likeness = _likeness(vector, self._points)
        nearest = self._nearest(likeness)
        [best], [margin] = self._picks(_kernel(likeness) @ self._weights, nearest)
        if margin < self._threshold:
            return None
        if has_history and _likeness(vector, self._follow_ups).max() >= nearest[0, best]:
            return None
        return self._names[int(best)]

    def _nearest(self, likeness: Floats) -> Floats:
        """For each row, the likeness of each group's closest text."""
        return np.maximum.reduceat(likeness, self._starts, axis=1)

    def _picks(self, fitted: Floats, nearest: Floats) -> tuple[Indices, Floats]:
        """For each row, the best group and its margin, which is 0 if that group is nobody."""
        scores = fitted + NEAREST_WEIGHT * nearest
        best, ranked = scores.argmax(axis=1), np.sort(scores)
        return best, np.where(best == self._nobody, 0, ranked[:, -1] - ranked[:, -2])

    def _calibrate(self, inverse: Floats, targets: Floats, nearest: Floats) -> float:
        """The least margin at which picks are expected to reach `PRECISION`, with every specialist equally busy."""
        labels = self._labels
        picks, margins = self._picks(targets - self._weights / np.diag(inverse)[:, None], nearest)  # Each left out.
        is_stray = labels == self._nobody
        is_right = (picks == labels) & (margins > 0)
        is_wrong = ~is_right & ~is_stray
        traffic = 1 / np.bincount(labels)[labels]

        # With a whole specialist left out, its examples show how requests on a neighbouring subject fare.
        unstaffed = []
        for own in (labels == label for label in range(self._nobody)):
            fitted = targets[own] - np.linalg.solve(inverse[np.ix_(own, own)], self._weights[own])
            unstaffed.append(self._picks(fitted, nearest[own] * (1 - targets[own]))[1])

        order = np.argsort(-margins[is_right])
        thresholds, right = margins[is_right][order], np.cumsum(traffic[is_right][order])
        wrong = (
            traffic[is_wrong].sum() * _share_above(margins[is_wrong], thresholds)
            + STRANGER_TRAFFIC * _share_above(margins[is_stray], thresholds)
            + STRANGER_TRAFFIC * _share_above(np.concatenate(unstaffed), thresholds)
        )
        return float(thresholds[right >= PRECISION * (right + wrong)].min(initial=math.inf))


def _share_above(margins: Floats, thresholds: Floats) -> Floats:
    """Mistakes with a high margin are too few to count, so their share comes from a half-normal fit."""
    if not margins.any():
        return np.zeros_like(thresholds)
    scale = math.sqrt(2 * np.square(margins).mean())
    return np.array([math.erfc(threshold / scale) for threshold in thresholds])


def _likeness(rows: Floats, columns: Floats) -> Floats:
    return (rows @ columns.T).clip(min=0)


def _kernel(likeness: Floats) -> Floats:
    """Squared, so that one close example counts for more than many vague likenesses."""
    return np.square(likeness)


def _unit(vectors: Vectors) -> Floats:
    matrix = np.array(vectors, dtype=np.float64)
    lengths: Floats = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("The embedding model gave a vector that is zero or not finite.")
    return matrix / lengths
