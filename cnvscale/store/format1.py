"""The records of store format 1, read as today's. Nothing is written back."""

from typing import Any

import numpy as np

from cnvscale.arrays import NO_INTERVALS
from cnvscale.genome import Genome
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.calls import CALL
from cnvscale.methods.normalise.bias import NO_LOADINGS
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.noise import fit_noise
from cnvscale.methods.segment.tiling import tile
from cnvscale.methods.tumour.purity import Purity
from cnvscale.store import records
from cnvscale.store.contents import Fit, SampleResult

Fields = dict[str, Any]


def scan(fields: Fields) -> Fields:
    """No read group was known to face outward."""
    return {"outward": np.zeros(len(fields["inserts"]), bool)} | fields


def panel(fields: Fields) -> Fields:
    """One factor for each bin, which every sample took whole."""
    if "bias" not in fields:
        return fields
    bias = fields["bias"].astype(np.float32)
    members = np.zeros((0, len(bias)), np.int8)
    return {"shared": np.sqrt(bias) - 1, "members": members, "excess": np.zeros_like(bias), "sequenced": bias < 0}


def result(fields: Fields, genome: Genome) -> SampleResult:
    """A format 1 result has no segments, so they are made from its calls."""
    if "segments" in fields:
        return records.build(SampleResult, fields)
    old = {name.removeprefix("fit.model."): value for name, value in fields.items()}
    karyotype = Karyotype(old["ploidy"], old["contig_copies"], old["paired_bins"], old["silent_bins"], old["sex"])
    noise = fit_noise(*(old[f"noise.{name}"] for name in ("between", "reads_per_bin", "counting", "bin_size")))
    model = Model(old["curve"], NO_LOADINGS, np.zeros(0), np.zeros(0), karyotype, noise, old["depth_by_gc"])
    calls = np.zeros(len(old["calls"]), CALL)
    for name in old["calls"].dtype.names:
        calls[name] = old["calls"][name]
    segments = tile(genome, karyotype, calls, NO_INTERVALS.ravel(), old["fit.masked"] * genome.bin_size)
    segments["ratio"] = np.nan
    fit, purity = Fit(model, old["fit.masked"], old["fit.bias"]), Purity(old["purity"], is_tumour=old["purity"] < 1)
    return SampleResult(old["fingerprint"], fit, calls, segments, purity, Zygosity(), old["otsu"], old["about"])
