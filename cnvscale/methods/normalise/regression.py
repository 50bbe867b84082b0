"""Least squares in which outliers, such as a sample's own CNVs, lose their say."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats
from cnvscale.methods.normalise.noise import trimmed_variance

FREEDOM = 4  # of the Student's t that the misses follow
_ROUNDS = 5


class Regression(NamedTuple):
    weights: Floats
    errors: Floats  # if the rows are independent


def robust_fit(predictors: Floats, target: Floats, prior: float = 0.0, spread: float = np.inf) -> Regression:
    """`predictors` has a row for each weight. Each weight has a normal prior with this mean and spread."""
    target, identity = target.astype(predictors.dtype), np.eye(len(predictors))
    trust, variance = np.ones_like(target), float(np.mean(target**2)) + 1e-12
    for _ in range(_ROUNDS):
        weighted, ridge = predictors * trust, variance / spread**2
        products = weighted @ predictors.T + ridge * identity
        weights = np.linalg.solve(products, weighted @ target + ridge * prior)
        left = target - weights.astype(predictors.dtype) @ predictors
        variance = trimmed_variance(left) + 1e-12
        trust = (FREEDOM + 1) / (FREEDOM + left**2 / variance)
    return Regression(weights, np.sqrt(variance * np.linalg.inv(products).diagonal()))
