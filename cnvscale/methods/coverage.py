"""Tell whole-genome coverage from targeted coverage."""

import numpy as np

from cnvscale.arrays import Array, pooled

PATCHY = (
    "the coverage is patchy, as in exome, panel or RNA data, and the model needs whole-genome reads; "
    "if this is a slice of a genome, name the slice with --region"
)


def is_patchy(reads: Array) -> bool:
    """Whether the typical stretch has far fewer reads than the mean, at a scale where chance cannot explain it."""
    if not reads.any():
        return False
    # One pile-up must not set the mean.
    reads = np.minimum(reads, np.quantile(reads[reads > 0], 0.98))
    stretches = pooled(reads, int(np.ceil(20 / reads.mean())))
    return len(stretches) >= 10 and bool(np.quantile(stretches, 0.6) < 0.3 * stretches.mean())
