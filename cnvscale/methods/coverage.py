"""Tell whole-genome coverage from targeted coverage."""

import numpy as np

from cnvscale.arrays import Array, pooled, running_total, true_runs

PATCHY = (
    "the coverage is patchy, as in exome, panel or RNA data, and the model needs whole-genome reads; "
    "if this is a slice of a genome, name the slice with --region"
)
_LONGEST_TARGET = 5000


def is_patchy(reads: Array, bin_size: int) -> bool:
    """Whether most of the sequence is all but empty, or many of the reads lie in short peaks."""
    if not reads.any():
        return False
    # One pile-up must not set the mean.
    reads = np.minimum(reads, np.quantile(reads[reads > 0], 0.98))
    size = int(np.ceil(8 / reads.mean()))
    stretches = pooled(reads, size)
    if len(stretches) < 10:
        return False
    usual = np.quantile(stretches, 0.55)
    peaks = true_runs(stretches > 4 * usual + 8)
    peaks = peaks[(peaks[:, 1] - peaks[:, 0]) * size * bin_size <= _LONGEST_TARGET]
    in_peaks = np.diff(running_total(stretches)[peaks]).sum()
    return bool(usual < 0.12 * stretches.mean() or in_peaks > 0.3 * stretches.sum())
