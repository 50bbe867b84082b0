"""Figures of the genome, a chromosome or a locus, with one sample under another."""

import io
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cnvscale.arrays import Numbers, Records
from cnvscale.genome import Genome
from cnvscale.methods.calls import is_gain
from cnvscale.methods.events.evidence import SPLIT
from cnvscale.methods.segment.tiling import is_neutral_loh
from cnvscale.output.allele_track import AlleleTrack
from cnvscale.output.names import provenance
from cnvscale.output.view import Profile

# Okabe and Ito's colours, which colour-blind readers can tell apart.
LOSS, GAIN, DEPTH, SPLITS, PAIRS = "#0072B2", "#D55E00", "#8a94a0", "#009E73", "#CC79A7"
SEGMENTS, LOH, HOMOZYGOUS = "#1c2430", "#E69F00", "#f9e7bf"
FORMATS = ("png", "svg", "pdf")
_MOST_RUNNERS_UP = 3  # that one line has room for


@dataclass(frozen=True)
class Panel:
    name: str
    profile: Profile
    normal_copies: Numbers  # per point
    segments: Records
    calls: Records
    reads: Records | None  # junction reads, for a locus
    alleles: AlleleTrack | None  # none where the sample fell back to depth
    fits: list[list[float]]


def _depth(axes: Axes, panel: Panel, genome: Genome) -> None:
    middles = (panel.profile.edges[1:] + panel.profile.edges[:-1]) / 2 * genome.bin_size
    copies = panel.profile.ratio * panel.normal_copies
    levels = panel.calls["ratio"] * panel.calls["normal_copies"]
    top = max(4.5, min(1.4 * levels.max(initial=0), 12 if panel.reads is None else np.inf))
    axes.plot(middles, np.minimum(copies, top * 0.99), ".", color=DEPTH, markersize=3 if len(copies) < 1000 else 1.5)
    means = np.minimum(panel.segments["ratio"] * panel.segments["normal_copies"], top * 0.99)
    axes.hlines(means, panel.segments["start"], panel.segments["end"], colors=SEGMENTS, linewidth=1.2, zorder=2.5)
    loh = is_neutral_loh(panel.segments)
    axes.hlines(means[loh], panel.segments["start"][loh], panel.segments["end"][loh], colors=LOH, linewidth=3, zorder=3)
    for gain, colour in (False, LOSS), (True, GAIN):
        calls, level = (
            panel.calls[is_gain(panel.calls) == gain],
            np.minimum(levels[is_gain(panel.calls) == gain], top * 0.99),
        )
        axes.hlines(level, calls["start"], calls["end"], colors=colour, linewidth=3, zorder=3)
        # A call narrower than a pixel would vanish.
        axes.plot((calls["start"] + calls["end"]) / 2, level, "s", color=colour, markersize=3, markeredgewidth=0)
    axes.set_ylim(-0.2, top)
    axes.set_ylabel("Copies per cell")
    axes.set_title(panel.name, loc="left", fontsize=11, parse_math=False)
    axes.grid(axis="y", color="#e6e9ed")


def _fits_text(fits: list[list[float]]) -> str:
    chosen, *others = (
        f"{purity:.2f}, {ploidy:.2f}" + f" ({nats:g} nats behind)" * (nats > 0) for purity, ploidy, nats in fits
    )
    return f"Purity, ploidy: {chosen}" + f".  Runners-up: {';  '.join(others[:_MOST_RUNNERS_UP])}" * bool(others)


def _alleles(axes: Axes, panel: Panel, _: Genome) -> None:
    track = panel.alleles
    assert track is not None
    for start, end in track.runs.tolist():
        axes.axvspan(start, end, color=HOMOZYGOUS, linewidth=0)
    style = {"markersize": 4} if len(track.positions) < 1000 else {"markersize": 2.5, "alpha": 0.4}
    axes.plot(track.positions, track.fractions, ".", color=DEPTH, markeredgewidth=0, rasterized=True, **style)
    loh = track.segments["minor"] == 0
    for which, colour, width in (~loh, SEGMENTS, 1.2), (loh, LOH, 2.5):
        for side in -1, 1:
            levels, own = 0.5 + side * track.imbalances[which], track.segments[which]
            axes.hlines(levels, own["start"], own["end"], colors=colour, linewidth=width, zorder=2.5)
    axes.set_ylim(-0.04, 1.04)
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
    axes.set_ylabel("Allele fraction")
    axes.grid(axis="y", color="#e6e9ed")
    if panel.fits:
        axes.set_title(_fits_text(panel.fits), loc="right", fontsize=8, pad=3)


def _reads(axes: Axes, panel: Panel, genome: Genome) -> None:
    assert panel.reads is not None
    edges = panel.profile.edges * genome.bin_size
    axes.stairs(np.nan_to_num(panel.profile.mapq), edges, fill=True, color="#e3e7ec")
    reads = panel.reads[np.argsort(np.abs(panel.reads["there"] - panel.reads["here"]), kind="stable")]
    heights = np.linspace(6, 56, len(reads))
    ends = np.column_stack([reads["here"], reads["there"]]).clip(2 * edges[0] - edges[-1], 2 * edges[-1] - edges[0])
    lines = np.stack([ends, np.column_stack([heights, heights])], axis=-1)
    colours = np.where(reads["kind"] == SPLIT, SPLITS, PAIRS).tolist()
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=0.8))
    axes.set_ylim(0, 62)
    axes.set_ylabel("MAPQ (grey)")


def _label_positions(axes: Axes, genome: Genome, start: int, stop: int, all_axes: list[Axes]) -> None:
    contigs = genome.pieces(start // genome.bin_size, -(-stop // genome.bin_size))[0]
    if len(contigs) == 1:
        shift = int(genome.shifts[contigs[0]])
        ticks = MaxNLocator(8, steps=[1, 2, 5, 10], integer=True).tick_values(start - shift, stop - shift)
        unit, name = (1e6, "Mb") if stop - start >= 2e6 else (1e3, "kb")
        axes.set_xticks([tick + shift for tick in ticks], [f"{tick / unit:,.10g}" for tick in ticks])
        axes.set_xlabel(f"{genome.names[contigs[0]]}, {name}", parse_math=False)
        return
    shown = contigs[genome.lengths[contigs] > (stop - start) / 100]
    labels = [genome.names[i].removeprefix("chr") for i in shown]
    axes.set_xticks(genome.shifts[shown] + genome.lengths[shown] / 2, labels, parse_math=False, fontsize=8)
    for each in all_axes:
        each.vlines(
            genome.offsets[shown] * genome.bin_size,
            0,
            1,
            transform=each.get_xaxis_transform(),
            colors="#c5ccd4",
            linewidth=0.6,
        )


def figure(panels: list[Panel], genome: Genome, start: int, stop: int) -> Figure:
    """Between two flat positions."""
    is_locus = panels[0].reads is not None
    tracks = [
        (panel, draw, height)
        for panel in panels
        for draw, height, shown in ((_depth, 2.2, True), (_alleles, 1.5, panel.alleles), (_reads, 1.0, is_locus))
        if shown
    ]
    heights = [height for *_, height in tracks]
    total = sum(heights) + 0.45 * len(heights) + 0.6
    result = Figure(figsize=(11, total))
    margins = {"left": 0.06, "right": 0.985, "top": 1 - 0.4 / total, "bottom": 0.6 / total, "hspace": 0.25}
    rows = list(
        result.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=margins)[:, 0]
    )
    for axes, (panel, draw, _) in zip(rows, tracks, strict=True):
        draw(axes, panel, genome)
        axes.spines[["top", "right"]].set_visible(False)
    _label_positions(rows[-1], genome, start, stop, rows)
    rows[-1].set_xlim(start, stop)
    keys = {"Segment": SEGMENTS, "Loss": LOSS, "Gain": GAIN}
    if any(panel.alleles for panel in panels):
        keys["LOH"] = LOH
    if any(panel.alleles and len(panel.alleles.runs) for panel in panels):
        keys["Homozygous run"] = HOMOZYGOUS
    if is_locus:
        keys |= {"Split read": SPLITS, "Discordant pair": PAIRS}
    handles = [Line2D([], [], color=colour, linewidth=3, label=label) for label, colour in keys.items()]
    result.legend(handles=handles, loc="upper right", ncols=len(keys), frameon=False, fontsize=9)
    return result


def encode(drawn: Figure, kind: str, about: dict[str, Any]) -> bytes:
    buffer, lines = io.BytesIO(), provenance(about)
    metadata = {
        "Creator": lines.pop("source"),
        "Subject" if kind == "pdf" else "Description": " ".join(f"{k}={v}" for k, v in lines.items()),
    }
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn.savefig(buffer, format=kind, dpi=130, metadata=metadata)
    return buffer.getvalue()
