"""Find and measure the candidates of some whole contigs. Nothing here depends on which contigs those are."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, painted, quotient, running_total, spread, union
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods.alleles.support import by_alleles, by_mismatches
from cnvscale.methods.calls import DELETION, GAIN, Source, is_gain, mean_over, new_calls, sizes
from cnvscale.methods.events import boundaries, filters, junctions, voids
from cnvscale.methods.events.evidence import piled_clips
from cnvscale.methods.events.library import Library
from cnvscale.methods.events.lookalikes import count_by_class, support
from cnvscale.methods.events.readings import Depth, doubt_of, sums_of
from cnvscale.methods.normalise.masks import AMBIGUOUS
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.noise import DISTINCT, Noise
from cnvscale.methods.normalise.track import EMPTY, Bins, Sums, Track
from cnvscale.methods.segment import large
from cnvscale.methods.segment.edges import place_edges
from cnvscale.methods.segment.genome_wide import LargeScale
from cnvscale.methods.segment.pieces import Pieces, bridged, cell_size, direction, joined, partition

# From this score on a piece is kept out of the windows that measure the noise, and enters the tail as itself.
LOUD = 4.5
# One fragment that spans more than this is nearly always a chimera, unless depth has an edge near both its ends.
_LONGEST_LONE, _NEAR_EDGE = 100_000, 10_000
_LONGER_WITH_MORE = 10  # with more fragments, it may be too faint for depth up to this many times that size
_SOME_STEP = 2.0  # a score; a lower one is worth under two nats to a junction
_AT_THE_END = 0.05  # a call that leaves less than this share of its size runs to the end of its contig
_CORRECTION_ERROR = 0.1  # no correction for GC or bias is exact; this share of it may be left
_TWIN_SHARE, _LONGEST_TWIN = 0.5, 5_000_000  # of the reads; in bp, as the alts of the MHC
_TAPER_BASES = 500  # over which depth falls off at the edge of what was sequenced


@dataclass(frozen=True)
class Contigs:
    """All that is known of some whole contigs of one sample."""

    genome: Genome
    bins: Bins
    track: Track
    rows: Records
    sequence: Flags  # the bins that are known to be no gap
    accessory: Ints  # flat intervals of alts and decoys
    library: Library
    snps: Records
    mismatches: Ints | None  # per bin


class Candidates(NamedTuple):
    calls: Records
    readings: Records

    def take(self, which: Ints | Flags) -> "Candidates":
        return Candidates(self.calls[which], self.readings[which])


@dataclass(frozen=True)
class Findings:
    calls: Records
    readings: Records
    nulls: Records
    chimeras: Floats  # by class and octave: the candidates that were not worth measuring
    voids: Ints  # in bins of the flat axis
    no_data: Ints

    def without_chimeras(self, chimeric: Flags) -> "Findings":
        """With some junction candidates only counted."""
        chimeras = self.chimeras + count_by_class(self.calls[chimeric], np.ones(chimeric.sum()))
        return replace(self, calls=self.calls[~chimeric], readings=self.readings[~chimeric], chimeras=chimeras)


def together(parts: list[Candidates]) -> Candidates:
    return Candidates(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def gathered(parts: list[Findings]) -> Findings:
    """In an order that does not depend on how the genome was shared out."""
    whole = Findings(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Findings)))
    order = np.lexsort(
        (whole.readings["is_level"], *(whole.calls[k] for k in ("site", "fragments", "kind", "end", "start")))
    )
    nulls = whole.nulls[np.argsort(whole.nulls["octave"], kind="stable")]
    chimeras = np.sum([part.chimeras for part in parts], axis=0)
    return Findings(
        whole.calls[order], whole.readings[order], nulls, chimeras, union(whole.voids), union(whole.no_data)
    )


def _as_calls(track: Track, starts: Ints, stops: Ints, bin_size: int, source: Source) -> Records:
    return new_calls((starts + track.start) * bin_size, (stops + track.start) * bin_size, source)


def _with_edges(track: Track, noise: Noise, pieces: Pieces, outside: tuple[Floats, Floats], reach: Ints) -> Records:
    """Calls with the edges that depth suggests between each piece's level and those outside it."""
    starts, stops, level = pieces.starts, pieces.stops, pieces.sums.ratio
    (low, high), middles = track.contig_bounds(starts), (starts + stops) // 2
    left = place_edges(track, noise, starts, (np.maximum(starts - reach, low), middles), outside[0], level)
    right = place_edges(track, noise, stops, (middles + 1, np.minimum(stops + reach, high)), level, outside[1])
    starts, stops = track.trimmed(left.best, np.maximum(right.best, left.best + 1))
    starts = np.minimum(starts, right.best - 1)
    calls = _as_calls(track, starts, np.maximum(stops, starts + 1), noise.bin_size, Source.DEPTH)
    # The true edge lies anywhere within a bin of the one found.
    for name, found, at in ("start_range", left, starts), ("end_range", right, stops):
        bounds = np.column_stack([(found.low - at).clip(None, 0) - 1, (found.high - at).clip(0) + 1])
        calls[name] = (bounds * noise.bin_size).clip(-(2**30), 2**30)
    calls["ratio"] = level
    return calls


def _levels(track: Track, noise: Noise, levels: Records) -> Records:
    """The altered segments with edges to the bin."""
    pieces = Pieces(levels["start"] - track.start, levels["stop"] - track.start, large.sums_of(levels))
    level, (low, high) = pieces.sums.ratio, track.contig_bounds(pieces.starts)
    outer = np.flatnonzero(~levels["inner"])
    own = np.searchsorted(pieces.starts[outer], pieces.starts, side="right") - 1
    # Outside a segment lies the next one, or the windows between the two if they have a level of their own.
    before, after = outer[(own - 1).clip(0)], outer[(own + 1).clip(None, len(outer) - 1)]
    has_before, has_after = (
        (own > 0) & (pieces.stops[before] > low),
        (after > outer[own]) & (pieces.starts[after] < high),
    )
    gaps = (
        track.sums(np.where(has_before, pieces.stops[before], low), pieces.starts),
        track.sums(pieces.stops, np.where(has_after, pieces.starts[after], high)),
    )
    beside = np.where(has_before, level[before], level), np.where(has_after, level[after], level)

    def differs(gap: Sums) -> Flags:
        return (gap.bins > 0) & (noise.difference(gap, pieces.sums) >= DISTINCT)

    left, right = (
        np.where(levels["inner"], level[outer[own]], np.where(differs(gap), gap.ratio, next_one))
        for gap, next_one in zip(gaps, beside, strict=True)
    )
    altered = levels["altered"]
    pieces = pieces.take(altered)
    half = (pieces.stops - pieces.starts) // 2
    reach = np.where(levels["reach"][altered] > 0, np.minimum(half, levels["reach"][altered]), half)
    calls = _with_edges(track, noise, pieces, (left[altered], right[altered]), reach)
    calls["quality"] = levels["odds"][altered]  # until they are judged
    return calls


def _against_levels(track: Track, levels: Records, genome: Genome) -> Track:
    if not len(levels):
        return track
    expected, bins = track.expected.copy(), genome.nearest_bins(levels) - track.start
    for call in np.argsort(-sizes(levels), kind="stable").tolist():
        own = slice(*bins[call])
        expected[own] = track.expected[own] * levels["ratio"][call]
    return replace(track, expected=expected)


def _cut(track: Track, grid: Ints, noise: Noise) -> tuple[Sums, Pieces]:
    cells = Sums.of(np.diff(track.totals.take(grid, axis=0), axis=0))
    return cells, partition(cells, np.searchsorted(grid, track.edges), noise)


def _departures(track: Track, grid: Ints, pieces: Pieces, noise: Noise) -> Records:
    """Pieces that depart from the segments, and what interrupts them. `ratio` is against the segments."""
    pieces = Pieces(grid[pieces.starts], grid[pieces.stops], pieces.sums)
    contigs = np.searchsorted(track.edges, pieces.starts, side="right")
    outer, inner = bridged(pieces, contigs, direction(pieces.sums, noise) != 0, noise)
    chosen = joined([outer.take(direction(outer.sums, noise) != 0), inner.take(inner.sums.bins > 0)])
    before, after = np.searchsorted(pieces.stops, chosen.starts), np.searchsorted(pieces.starts, chosen.stops)
    level = np.r_[pieces.sums.ratio, 1]
    calls = _with_edges(track, noise, chosen, (level[before], level[after]), chosen.stops - chosen.starts + grid[1])
    # Only an interrupted piece has to keep its level; the others are measured again between their new edges.
    calls["ratio"][chosen.sums.bins > track.sums(chosen.starts, chosen.stops).bins - 0.5] = np.nan
    return calls


def _from_depth(depth: Depth, genome: Genome, calls: Records, background: Floats) -> Candidates:
    """Where a call has a ratio, it stands for the reads, which then hold spikes or other events."""
    starts, stops = (genome.nearest_bins(calls) - depth.track.start).T
    readings = depth.read(starts, stops)
    kept = ~np.isnan(calls["ratio"])
    readings["observed"][kept] = (calls["ratio"] * background * readings["expected"])[kept]
    low, high = depth.track.contig_bounds(starts)
    readings["free_edges"] = np.sum(
        [depth.track.sums(*side).bins > _AT_THE_END * readings["bins"] for side in ((low, starts), (stops, high))],
        axis=0,
    )
    calls["kind"] = np.where(readings["observed"] > background * readings["expected"], GAIN, DELETION)
    return Candidates(calls, readings).take(readings["bins"] > 0)


def _from_junctions(contigs: Contigs, depth: Depth, calls: Records, levels: Records) -> Candidates:
    track, bin_size = depth.track, depth.noise.bin_size
    # The bins at the ends also hold reads from outside.
    starts, stops = -(-calls["start"] // bin_size) - track.start, calls["end"] // bin_size - track.start
    nearest = contigs.genome.nearest_bins(calls) - track.start
    starts, stops = np.where((stops > starts)[:, None], np.column_stack([starts, stops]), nearest).T
    readings = depth.read(starts, stops)
    readings["joined"] = True
    # Every read of a stretch shorter than a fragment has its mate outside, which places it even in a repeat.
    short = np.flatnonzero(~is_gain(calls) & (sizes(calls) <= contigs.library.insert))
    if len(short):
        placed = (contigs.bins.reads - contigs.bins.ambiguous) * (track.unmasked > 0)
        for name, values in ("observed", placed), ("expected", track.unmasked), ("bins", track.unmasked > 0):
            totals = running_total(values)
            readings[name][short] = totals[stops[short]] - totals[starts[short]]

    sums = sums_of(readings)
    level = sums.ratio
    (low, high), half = track.contig_bounds(starts), (stops - starts) // 2
    for name, at, step in ("start", nearest[:, 0], -1), ("end", nearest[:, 1], 1):
        beyond = calls[name] + step * sizes(calls) // 2
        outside = mean_over(
            levels, levels["ratio"], 1, np.minimum(beyond, calls[name]), np.maximum(beyond, calls[name])
        )
        # With no step, depth has no edge to prefer, and the search would run to its bounds.
        reach = half * (np.abs(depth.noise.score(sums, outside)) >= _SOME_STEP)
        sides = (outside, level) if name == "start" else (level, outside)
        found = place_edges(track, depth.noise, at, (np.maximum(at - reach, low), np.minimum(at + reach, high)), *sides)
        # Reads blur an edge by a bin.
        least, most = (calls[f"{name}_range"] // bin_size + np.array([-1, 2])).T
        readings["misfit"] += found.gain * ((found.best - at < least) | (found.best - at > most))
    return Candidates(calls, readings)


def _allele_odds(contigs: Contigs, known: LargeScale, track: Track, pieces: Candidates, levels: Records) -> Floats:
    (calls, readings), genome, nats = pieces, contigs.genome, np.zeros(len(pieces.calls))
    if known.snps is not None:
        normal = known.model.karyotype.copies_of(genome, calls["start"], calls["end"])
        around = mean_over(levels, levels["ratio"], 1, calls["start"], calls["end"])
        tilt = mean_over(known.states, known.states["imbalance"], 0, calls["start"], calls["end"])
        change = 2 * (sums_of(readings).ratio - around)
        nats += by_alleles(calls, 2 * around, change, tilt, contigs.snps, known.snps, known.floor) * (normal == 2)
    if contigs.mismatches is not None:
        bins, noise = genome.nearest_bins(calls) - track.start, known.model.noise
        depth, placed = (
            noise.reads_per_bin / noise.bin_size * contigs.library.read_length,
            contigs.bins.reads - contigs.bins.ambiguous,
        )
        foreign = by_mismatches(contigs.mismatches, placed, bins, track.contig_bounds(bins[:, 0]), depth)
        # Foreign reads bring unbalanced alleles of their own.
        nats = np.where(is_gain(calls) & (foreign < 0), nats.clip(None, 0) + foreign, nats)
    return nats


def _misexpected(calls: Records, readings: Records, model: Model) -> Floats:
    """The variance of each candidate's expected depth, as a share of it, beyond that of the windows."""
    plain = model.noise.typical(readings["bins"]).expected * calls["normal_copies"] / model.karyotype.ploidy
    corrected = _CORRECTION_ERROR * np.log(quotient(readings["expected"], plain, 1).clip(EMPTY))
    # The twin that makes most bins ambiguous also draws reads from the others.
    drawn = calls["ambiguous"] ** 2 * np.minimum(_LONGEST_TWIN / sizes(calls).clip(1), 1) ** 2 * ~is_gain(calls)
    variance: Floats = corrected**2 + (_TWIN_SHARE * drawn * ~readings["joined"]) ** 2
    return variance


def _worth_measuring(calls: Records, stepped: Records) -> Flags:
    stepped = stepped[np.argsort(stepped["start"], kind="stable")]
    reach = np.minimum(_NEAR_EDGE * np.maximum(support(calls), 1) ** 2, sizes(calls) // 4)
    call, other = spread(*(np.searchsorted(stepped["start"], calls["start"] + way * reach) for way in (-1, 1)))
    seen = np.bincount(call, np.abs(calls["end"][call] - stepped["end"][other]) <= reach[call], len(calls)) > 0
    return seen | (sizes(calls) < _LONGEST_LONE * np.where(support(calls) > 1, _LONGER_WITH_MORE, 1))


def find(contigs: Contigs, known: LargeScale, settings: Settings, proposed: Records | None = None) -> Findings:
    """`known` holds the segments of these contigs. Calls that a paper's method has proposed stand in for depth's."""
    genome, track, noise, library = contigs.genome, contigs.track, known.model.noise, contigs.library
    start, stop, bin_size = track.start, track.start + len(track.state), genome.bin_size
    found = junctions.cluster(contigs.rows, genome, library.limits, library.read_length)
    if settings.combined_without == "junctions" or settings.method == "otsu":
        found = found[:0]
    linked = junctions.events(found, genome, library.limits, settings.min_size)

    levels = _levels(track, noise, known.levels)
    grid = genome.grid(start, stop, cell_size(noise.reads_per_bin)) - start
    against = _against_levels(track, levels, genome)
    cells, pieces = _cut(against, grid, noise)
    is_empty = (track.sums(grid[pieces.starts], grid[pieces.stops]).ratio < EMPTY) & (direction(pieces.sums, noise) < 0)
    empty = np.column_stack([grid[pieces.starts], grid[pieces.stops]])[is_empty]
    margin = max(-(-_TAPER_BASES // bin_size), cell_size(noise.reads_per_bin))
    missing = voids.find_voids(track, empty, linked, contigs.sequence, margin, bin_size, complete=known.complete)
    if len(missing):
        track = track.without(painted(missing, 0, stop - start))
        levels = _levels(track, noise, known.levels)
        against = _against_levels(track, levels, genome)
        cells, pieces = _cut(against, grid, noise)

    departures = _departures(against, grid, pieces, noise)
    if settings.combined_without == "viterbi":
        departures = departures[:0]
    worth = _worth_measuring(linked, np.r_[levels, departures])
    chimeras, linked = count_by_class(linked[~worth], np.ones((~worth).sum())), linked[worth]
    shown = linked[(linked["fragments"] > 1) & (sizes(linked) < _LONGEST_LONE)]
    crowd = np.column_stack([pieces.starts, pieces.stops])[np.abs(noise.score(pieces.sums)) >= LOUD]
    loud = union(np.r_[crowd, np.searchsorted(grid, genome.nearest_bins(shown) - start)])
    depth = Depth(
        track, noise, grid, cells, loud, crowd, doubt_of(contigs.bins, track, noise), piled_clips(contigs.rows)
    )

    if proposed is None:
        of_levels = _from_depth(depth, genome, levels.copy(), np.ones(len(levels)))
        of_levels.readings["is_level"], of_levels.readings["settled"] = True, of_levels.calls["quality"]
        around = mean_over(levels, levels["ratio"], 1, departures["start"], departures["end"])
        of_pieces = _from_depth(depth, genome, departures, around)
        of_pieces.readings["alleles"] = _allele_odds(contigs, known, track, of_pieces, levels)
        of_levels.readings["alleles"] = _allele_odds(contigs, known, track, of_levels, levels[:0])
        stepped = together([of_levels, of_pieces])
        stepped.readings["lead"] = boundaries.find_sites(stepped.calls, found, genome)
    else:
        proposed["ratio"] = np.nan
        stepped = _from_depth(depth, genome, proposed, np.ones(len(proposed)))
    calls, readings = together([stepped, _from_junctions(contigs, depth, linked, levels)])
    if proposed is None:
        boundaries.snap_to_clips(calls, contigs.rows, genome)
    else:
        boundaries.snap_to_clips(calls[len(stepped.calls) :], contigs.rows, genome)
    calls["sources"][(readings["settled"] > 0) * (known.snps is not None) | (readings["alleles"] > 0)] |= (
        Source.ALLELES.value
    )
    readings["clipping"] = depth.clipping(calls["start"], calls["end"])
    calls["ambiguous"] = track.share(AMBIGUOUS, *(genome.nearest_bins(calls) - start).T)
    calls["normal_copies"] = known.model.karyotype.copies_of(genome, calls["start"], calls["end"])
    readings["explained"] -= _misexpected(calls, readings, known.model)
    contig = genome.contig_of(calls["start"])
    calls["end"] = np.minimum(calls["end"], genome.shifts[contig] + genome.lengths[contig])
    filters.flag_mimics(calls, readings, contigs.rows, genome, contigs.accessory, (missing + start) * bin_size)
    kept = (calls["normal_copies"] > 0) & (sizes(calls) > 0)
    unknown = voids.no_data(track, missing, bin_size) + start
    return Findings(calls[kept], readings[kept], depth.nulls(known.usable_bins), chimeras, missing + start, unknown)
