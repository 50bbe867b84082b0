"""A sample's result as a group: tables and tracks as arrays, and the model's few numbers as attributes."""

import math
from typing import Any

import numpy as np

from cnvscale.arrays import Floats, Ints, running_total
from cnvscale.genome import Genome
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.calls import CALL
from cnvscale.methods.normalise.bias import Loadings
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.segment.tiling import SEGMENT
from cnvscale.methods.tumour.purity import Purity
from cnvscale.store.contents import Fit, SampleResult
from cnvscale.store.group import Group
from cnvscale.store.variables import Columns, columns_of, rows_of

WINDOW_TRACKS = ("window_ratio", "window_spread")
# Corrected depth is stored in windows. Bin by bin it would be mostly counting noise, and larger than the scan.
_WINDOW_BASES = 1000

# The attributes, each with its keys.
_PURITY = ("value", "low", "high", "is_tumour", "in_normal", "fits")
_KARYOTYPE = ("ploidy", "sex", "x_copies", "y_copies", "note", "paired_bins", "silent_bins")
_NOISE = ("between", "white", "waves", "reads_per_bin", "counting")
_LOADINGS = ("shared", "members", "excess")
_ZYGOSITY = (
    "source",
    "unused",
    "heterozygous",
    "contamination",
    "by_normal",
    "is_triploid",
    "homozygous_share",
    "disomies",
)


def window_bins(genome: Genome) -> int:
    return max(_WINDOW_BASES // genome.bin_size, 1)


def first_windows(genome: Genome) -> Ints:
    """That of each contig, then the number of windows."""
    return running_total(-(-np.diff(genome.offsets) // window_bins(genome)), np.int64)


def _plain(value: Any) -> Any:
    """For JSON, which has no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def _picked(source: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _plain(getattr(source, name)) for name in names}


def _floats(values: list[Any]) -> Floats:
    return np.array(values, float)


def result_attributes(result: SampleResult) -> dict[str, Any]:
    model = result.fit.model
    return {
        "purity": _picked(result.purity, _PURITY),
        "karyotype": _picked(model.karyotype, _KARYOTYPE),
        "zygosity": _picked(result.zygosity, _ZYGOSITY),
        "noise": _picked(model.noise, _NOISE),
        "loadings": _picked(model.loadings, _LOADINGS),
        "depth_by_gc": _plain(model.depth_by_gc),
        "panel": result.fit.panel,
        "otsu": result.otsu,
        "about": result.about,
    }


def result_arrays(result: SampleResult, genome: Genome) -> Columns:
    """All but the window tracks."""
    model = result.fit.model
    return (
        columns_of("segment", result.segments, genome)
        | columns_of("call", result.calls, genome)
        | {"homozygous_run": result.zygosity.runs, "masked_bins": result.fit.masked}
        | {"contig_copies": model.karyotype.contig_copies, "gc_reads": model.curve}
        | {"trend_bin": model.trend_bins, "trend_factor": model.trend}
    )


def read_result(group: Group, genome: Genome) -> SampleResult:
    about, arrays = group.attributes, group.read_all([name for name in group.layouts if name not in WINDOW_TRACKS])
    intervals = {
        name: np.array(about["karyotype"][name], np.int64).reshape(-1, 2) for name in ("paired_bins", "silent_bins")
    }
    scales = {name: _floats(about["noise"][name]) for name in ("between", "waves")}
    loadings = about["loadings"]
    model = Model(
        arrays["gc_reads"],
        Loadings(loadings["shared"], _floats(loadings["members"]), loadings["excess"]),
        arrays["trend_bin"],
        arrays["trend_factor"],
        Karyotype(contig_copies=arrays["contig_copies"], **about["karyotype"] | intervals),
        Noise(bin_size=genome.bin_size, **about["noise"] | scales),
        _floats(about["depth_by_gc"]),
    )
    return SampleResult(
        Fit(model, arrays["masked_bins"], about["panel"]),
        rows_of("call", arrays, CALL, genome),
        rows_of("segment", arrays, SEGMENT, genome),
        Purity(**about["purity"]),
        Zygosity(runs=arrays["homozygous_run"], **about["zygosity"]),
        about["otsu"],
        about["about"],
    )
