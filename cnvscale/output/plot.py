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
from cnvscale.output.names import provenance
from cnvscale.output.view import Profile

# Okabe and Ito's colours, which colour-blind readers can tell apart.
LOSS, GAIN, DEPTH, SPLITS, PAIRS = "#0072B2", "#D55E00", "#8a94a0", "#009E73", "#CC79A7"
SEGMENTS = "#1c2430"
FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class Panel:
    name: str
    profile: Profile
    normal_copies: Numbers  # per point
    segments: Records
    calls: Records
    reads: Records | None  # junction reads, for a locus


def _depth(axes: Axes, panel: Panel, genome: Genome) -> None:
    middles = (panel.profile.edges[1:] + panel.profile.edges[:-1]) / 2 * genome.bin_size
    copies = panel.profile.ratio * panel.normal_copies
    levels = panel.calls["ratio"] * panel.calls["normal_copies"]
    top = max(4.5, min(1.4 * levels.max(initial=0), 12 if panel.reads is None else np.inf))
    axes.plot(middles, np.minimum(copies, top * 0.99), ".", color=DEPTH, markersize=3 if len(copies) < 1000 else 1.5)
    means = np.minimum(panel.segments["ratio"] * panel.segments["normal_copies"], top * 0.99)
    axes.hlines(means, panel.segments["start"], panel.segments["end"], colors=SEGMENTS, linewidth=1.2, zorder=2.5)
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
    heights = [2.2, 1.0][: 1 + is_locus] * len(panels)
    total = sum(heights) + 0.45 * len(heights) + 0.6
    result = Figure(figsize=(11, total))
    margins = {"left": 0.06, "right": 0.985, "top": 1 - 0.4 / total, "bottom": 0.6 / total, "hspace": 0.25}
    rows = list(
        result.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=margins)[:, 0]
    )
    for i, panel in enumerate(panels):
        _depth(rows[i * (1 + is_locus)], panel, genome)
        if is_locus:
            _reads(rows[2 * i + 1], panel, genome)
    for axes in rows:
        axes.spines[["top", "right"]].set_visible(False)
    _label_positions(rows[-1], genome, start, stop, rows)
    rows[-1].set_xlim(start, stop)
    keys = {"Segment": SEGMENTS, "Loss": LOSS, "Gain": GAIN} | (
        {"Split read": SPLITS, "Discordant pair": PAIRS} if is_locus else {}
    )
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
