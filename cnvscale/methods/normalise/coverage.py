"""Tell whole-genome coverage from targeted coverage."""

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Ints, Numbers, pooled, running_total, true_runs
from cnvscale.genome import Genome
from cnvscale.methods.normalise.masks import EXCLUDED, GAP
from cnvscale.methods.normalise.survey import Survey

PATCHY = (
    "the coverage is patchy, as in exome, panel or RNA data, and the model needs whole-genome reads; "
    "if this is a slice of a genome, name the slice with --region"
)
_LONGEST_TARGET = 5000  # bp; a longer peak is more likely an amplicon than a captured exon
_STRETCH_READS = 8  # chance leaves few stretches of so many empty
_LEAST_STRETCHES = 10  # fewer show no pattern
_CAP_QUANTILE = 0.98  # one pile-up must not set the mean
_USUAL_QUANTILE = 0.55  # just over the median, so that a genome of which half is empty still passes
# In whole genomes the usual stretch has about the mean depth, and peaks hold next to none of the reads.
_LEAST_USUAL, _PEAK_TIMES, _MOST_IN_PEAKS = 0.12, 4, 0.3


def is_patchy(reads: Numbers, bin_size: int) -> bool:
    """Whether most of the sequence is all but empty, or many of the reads lie in short peaks."""
    if not reads.any():
        return False
    reads = np.minimum(reads, np.quantile(reads[reads > 0], _CAP_QUANTILE))
    size = int(np.ceil(_STRETCH_READS / reads.mean()))
    stretches = pooled(reads, size)
    if len(stretches) < _LEAST_STRETCHES:
        return False
    usual = np.quantile(stretches, _USUAL_QUANTILE)
    peaks = true_runs(stretches > _PEAK_TIMES * usual + _STRETCH_READS)
    peaks = peaks[(peaks[:, 1] - peaks[:, 0]) * size * bin_size <= _LONGEST_TARGET]
    in_peaks = np.diff(running_total(stretches)[peaks]).sum()
    return bool(usual < _LEAST_USUAL * stretches.mean() or in_peaks > _MOST_IN_PEAKS * stretches.sum())


def cut_away(survey: Survey, genome: Genome, regions: Ints) -> Ints | None:
    """The bins that a file lacks because it is a slice of some flat regions. None if it is patchy within them too."""

    def patchy(found: Survey) -> bool:
        return is_patchy(found.reads[~np.isin(found.state, (GAP, EXCLUDED))], genome.bin_size)

    if not patchy(survey):
        return NO_INTERVALS
    outside = np.r_[0, genome.bins_within(regions).ravel(), genome.bins].reshape(-1, 2)
    return outside if len(regions) and not patchy(survey.without(outside)) else None
