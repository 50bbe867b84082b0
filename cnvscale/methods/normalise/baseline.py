"""The depth of the normal copy number."""

import numpy as np

from cnvscale.arrays import Floats, Numbers, pooled

_STRETCHES = 500  # the density compares each with every other
_STRETCH_READS = 100  # for a counting error of 10%
# Widths and steps are in the logarithm of the ratio.
_LEAST_WIDTH = 0.015  # of the kernel; neighbouring stretches can agree better than a level does along the genome
_RIVAL_WIDTHS, _LEAST_RIVAL_STEP = 5, 0.15  # a nearer peak is a shoulder of the same level
_CLIMBING_ROUNDS = 30  # the climb starts at the densest stretch, near the top
_LEAST_WEIGHT = 1e-300  # far from every stretch, all weights would round to 0
_TIE = 0.8  # a rival with this share of the commonest level's stretches may as well be the normal one
_MOST_GAIN = 1.55  # three copies over two, and a little noise


def stretch_ratios(reads: Numbers, expected: Floats, mean_reads: float) -> Floats:
    """Depth ratios of some hundreds of stretches at most, each large enough to be more than counting noise."""
    size = min(max(len(reads) // _STRETCHES, int(_STRETCH_READS / mean_reads), 1), len(reads))
    return pooled(reads, size) / pooled(expected, size)


def normal_level(ratios: Floats) -> float:
    """The commonest ratio."""
    logs = np.log(ratios[ratios > 0])
    width = max(float(np.median(np.abs(np.diff(logs)))) if len(logs) > 1 else 0, _LEAST_WIDTH)

    def climb(level: float) -> float:
        for _ in range(_CLIMBING_ROUNDS):
            level = float(np.average(logs, weights=np.exp(-0.5 * ((logs - level) / width) ** 2) + _LEAST_WEIGHT))
        return level

    density = np.exp(-0.5 * ((logs[:, None] - logs) / width) ** 2).sum(axis=1)
    level = climb(logs[density.argmax()])
    far = np.abs(logs - level) > max(_RIVAL_WIDTHS * width, _LEAST_RIVAL_STEP)
    if far.any():
        rival = climb(logs[far][density[far].argmax()])
        distances = np.abs(logs - level), np.abs(logs - rival)
        reach = abs(rival - level) / 2
        if (distances[1] < reach).sum() > _TIE * (distances[0] < reach).sum():
            # Two levels tie. One lost copy explains a doubling between them; one gained copy explains less.
            level = max(level, rival) if abs(rival - level) > np.log(_MOST_GAIN) else min(level, rival)
    return float(np.exp(level))
