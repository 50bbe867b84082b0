"""What one sample shows at every site of the cohort."""

import numpy as np

from cnvscale.arrays import Records, quotient
from cnvscale.genome import Genome
from cnvscale.methods.calls import mean_over, passes
from cnvscale.methods.cohort.sites import calls_at, same_allele
from cnvscale.methods.events.library import JunctionModel, Library
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.track import Sums

MEASURE = np.dtype(
    [
        ("ratio", "f4"),
        ("precision", "f4"),  # expected reads over their dispersion; 0 where there is no usable depth
        ("background", "f4"),  # the ratio that the sample's other calls give the site
        ("normal_copies", "u1"),
        ("splits", "u2"),
        ("pairs", "u2"),
        ("fragments", "u2"),
        ("per_copy", "f4"),  # the fragments that one copy of the junction should give
        ("called", "?"),  # it has a PASS call of its own here
        ("suspected", "?"),  # it has that, or a weak one
    ]
)


def measure(
    sites: Records, sums: Sums, genome: Genome, model: Model, library: Library, calls: Records, linked: Records
) -> Records:
    """`calls` are the sample's own, and `linked` the events that its junction reads propose."""
    noise, normal = model.noise, model.karyotype.copies_of(genome, sites["start"], sites["end"])
    per_copy = JunctionModel(library, noise.reads_per_bin / noise.bin_size / model.karyotype.ploidy).per_copy(sites)
    measures = np.zeros(len(sites), MEASURE)
    measures["ratio"], measures["precision"] = (
        sums.ratio,
        quotient(sums.expected, noise.dispersion(sums)) * (normal > 0),
    )
    measures["normal_copies"], measures["per_copy"] = normal, per_copy
    own = calls_at(sites, calls)
    measures["suspected"], measures["called"] = own >= 0, np.r_[passes(calls), False][own]

    # Depth that another allele or a larger event accounts for says nothing for this one.
    sure, at = calls[passes(calls)], np.flatnonzero(measures["called"])
    background, mine = mean_over(sure, sure["ratio"], 1, sites["start"], sites["end"]), calls[own[at]]
    background[at] = mine["background"]
    measures["background"] = background

    site, event, _ = same_allele(sites, linked)
    for name in "splits", "pairs", "fragments":
        np.maximum.at(measures[name], site, linked[name][event].clip(None, np.iinfo(np.uint16).max).astype(np.uint16))
    return measures
