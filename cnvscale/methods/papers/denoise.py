"""Total-variation denoising, exact and in linear time."""

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.jit import kernel


@kernel
def _solve(values: Floats, edges: Ints, penalty: float, knots: Floats, upper: Floats, out: Floats) -> None:
    """Dynamic programming on the derivative of the best cost so far, which is piecewise linear and rising.

    A knot holds its position, and the change of slope and of intercept there. The penalty cuts the derivative off
    at two points, and the best value of a bin is that of the next one, held between them.
    """
    for piece in range(len(edges) - 1):
        start, stop = edges[piece], edges[piece + 1]
        first, last = stop - start, stop - start - 1
        for i in range(start, stop):
            pull = penalty if i > start else 0.0
            floor = -penalty if i < stop - 1 else 0.0
            slope, intercept = 1.0, -pull - values[i]
            while first <= last and slope * knots[first, 0] + intercept < floor:
                slope, intercept, first = slope + knots[first, 1], intercept + knots[first, 2], first + 1
            out[i] = (floor - intercept) / slope
            first -= 1
            knots[first, 0], knots[first, 1], knots[first, 2] = out[i], slope, intercept + penalty
            slope, intercept = 1.0, pull - values[i]
            while last > first and slope * knots[last, 0] + intercept > penalty:
                slope, intercept, last = slope - knots[last, 1], intercept - knots[last, 2], last - 1
            upper[i] = (penalty - intercept) / slope
            last += 1
            knots[last, 0], knots[last, 1], knots[last, 2] = upper[i], -slope, penalty - intercept
        for i in range(stop - 2, start - 1, -1):
            out[i] = min(max(out[i + 1], out[i]), upper[i])


def total_variation(values: Floats, edges: Ints, penalty: float) -> Floats:
    """Minimise half the squared error plus `penalty` times the sum of the steps, between each two edges."""
    out = np.empty(len(values))
    knots = np.empty((2 * len(values) + 2, 3))  # each bin adds one at either end
    _solve(values, edges, float(penalty), knots, np.empty(len(values)), out)
    return out
