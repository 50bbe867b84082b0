"""The depth of the normal copy number."""

import numpy as np

from cnvscale.arrays import Array, pooled


def stretch_ratios(reads: Array, expected: Array, mean_reads: float) -> Array:
    """Depth ratios of up to 500 stretches, each large enough to be more than counting noise."""
    size = min(max(len(reads) // 500, int(100 / mean_reads), 1), len(reads))
    return pooled(reads, size) / pooled(expected, size)


def normal_level(ratios: Array) -> float:
    """The commonest ratio."""
    logs = np.log(ratios[ratios > 0])
    width = max(float(np.median(np.abs(np.diff(logs)))) if len(logs) > 1 else 0, 0.015)

    def climb(level: float) -> float:
        for _ in range(30):
            level = float(np.average(logs, weights=np.exp(-0.5 * ((logs - level) / width) ** 2) + 1e-300))
        return level

    density = np.exp(-0.5 * ((logs[:, None] - logs) / width) ** 2).sum(axis=1)
    level = climb(logs[density.argmax()])
    far = np.abs(logs - level) > max(5 * width, 0.15)
    if far.any():
        rival = climb(logs[far][density[far].argmax()])
        distances = np.abs(logs - level), np.abs(logs - rival)
        reach = abs(rival - level) / 2
        if (distances[1] < reach).sum() > 0.8 * (distances[0] < reach).sum():
            # Two levels tie. One lost copy explains a doubling between them; one gained copy explains less.
            level = max(level, rival) if abs(rival - level) > np.log(1.55) else min(level, rival)
    return float(np.exp(level))
