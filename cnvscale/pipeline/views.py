"""Gather from the store what plots and reports show."""

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, quotient, spread
from cnvscale.contigs import mitochondrion
from cnvscale.methods.alleles.identity import drawn
from cnvscale.methods.alleles.shares import depth_of
from cnvscale.methods.alleles.snps import NO_SNPS, least_alt
from cnvscale.methods.calls import new_calls
from cnvscale.methods.events.evidence import CLIP, PAIR
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import Sums
from cnvscale.output.view import READ, Profile
from cnvscale.pipeline.balance import SnpReader
from cnvscale.pipeline.tracks import Measured, Reader
from cnvscale.store.panels import SPAN

_MOST_READS = 40
_MOST_MASKED = 4  # a point is drawn if one bin in so many is usable


def profile_of(found: Measured, edges: Ints) -> Profile:
    """The arrays are shaped to fit the edges, of which there may be a row for each locus."""
    observed, expected, bins, reads, mapq = (
        v.reshape(np.diff(edges).shape) for v in (*found.sums, found.reads, found.mapq_sum)
    )
    ratio = np.where(_MOST_MASKED * bins >= np.diff(edges), quotient(observed, expected, np.nan), np.nan)
    return Profile(
        edges, ratio.astype(np.float32), quotient(mapq, reads, np.nan).astype(np.float32), reads, observed, expected
    )


def profile(reader: Reader, model: Model, edges: Ints) -> Profile:
    """Depth and MAPQ between edges, which are in bins."""
    return profile_of(reader.measure(np.column_stack([edges[:-1], edges[1:]]), model, mapq=True), edges)


def mitochondrial_reads(reader: Reader) -> float | None:
    """The mean of its whole bins. None without a mitochondrion, or without reads on it."""
    genome = reader.genome
    if (contig := mitochondrion(genome)) is None:
        return None
    first, bins = int(genome.offsets[contig]), int(genome.lengths[contig] - genome.origins[contig]) // genome.bin_size
    reads = reader.variables.read(["reads"], first, first + bins)["reads"]
    return float(reads[reads >= 0].mean()) if (reads > 0).any() else None


def corrected_windows(sums: Sums, noise: Noise) -> Floats:
    """A row of depth ratios, and one of their standard errors."""
    values = np.where(sums.expected > 0, [sums.ratio, noise.error(sums)], np.nan)
    return np.minimum(values, np.finfo(np.float16).max).astype(np.float16)


def junction_reads(reader: Reader, rows: Records, calls: Records) -> Records:
    """A few split reads and discordant pairs that end near each call's edges."""
    rows = rows[
        (rows["kind"] != CLIP) & ((rows["kind"] != PAIR) | (rows["size"] > reader.library.limits[rows["group"], 0]))
    ]
    ends = np.r_[rows["here"], rows["there"]]
    order = np.argsort(ends)
    reach = max(int(reader.library.limits[:, 0].max()) - 100, 100)
    edges = np.r_[calls["start"], calls["end"]]
    first = np.searchsorted(ends[order], edges - reach)
    owner, index = spread(first, np.minimum(np.searchsorted(ends[order], edges + reach), first + 10 * _MOST_READS))
    call, row = np.divmod(
        np.unique(owner % max(len(calls), 1) * len(rows) + order[index] % max(len(rows), 1)), max(len(rows), 1)
    )
    rank, count = np.arange(len(call)) - np.searchsorted(call, call), np.bincount(call, minlength=len(calls))[call]
    keep = rank % -(-count // _MOST_READS) == 0
    found = np.zeros(keep.sum(), READ)
    found["call"] = call[keep]
    for name in "here", "there", "kind":
        found[name] = rows[name][row[keep]]
    return found


def locus_reads(reader: Reader, calls: Records, start: int, stop: int) -> Records:
    """The junction reads at the edges of a range of bins, and of the calls around it."""
    size = reader.genome.bin_size
    rows = reader.variables.junctions(*reader.widened(start, stop, stop - start + 1000))
    found = junction_reads(
        reader, rows, np.concatenate([calls, new_calls(np.array([start * size]), np.array([stop * size]))])
    )
    found["call"] = 0
    return np.unique(found)


def snps_to_draw(source: SnpReader, start: int, stop: int, most: int) -> Records:
    """Drawn evenly from those in a range of bins that may be heterozygous."""
    kept = NO_SNPS
    for at in range(start, stop, SPAN):
        snps = source.read(at, min(at + SPAN, stop))
        if source.normal is None:
            snps = snps[snps["ref"] >= least_alt(depth_of(snps))]
        kept = drawn(np.r_[kept, snps], most)
    return kept
