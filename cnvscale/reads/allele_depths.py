"""The allele depths (FORMAT/AD) of a VCF's SNVs. A kernel reads the text, since pysam takes microseconds a value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Ints, Records, run_starts
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.jit import helper, kernel
from cnvscale.methods.alleles.snps import new_snps
from cnvscale.reads import vcf
from cnvscale.reads.binary import hash_until, number, u16
from cnvscale.storage import Location

_TAB, _NEWLINE, _RETURN, _HASH, _COMMA, _POINT, _ZERO, _COLON = b"\t\n\r#,.0:"
_BASES = sum(1 << base - ord("A") for base in b"ACGT")
_AD = ord("A") | ord("D") << 8
_CHROM, _POS, _REF, _ALT, _FILTER, _FORMAT, _SAMPLES = 0, 1, 3, 4, 6, 8, 9
_POSITION, _CONTIG_HASH, _CONTIG_AT, _FILTER_HASH, _FILTER_AT = range(5)  # the columns of a site
_MOST_ALLELES = 62  # that a word has bits for
_MOST_DEPTH = 1 << 24  # so that the sum over all alleles fits 32 bits
# Mutect2 passes somatic variants alone, which say nothing of the parents' copies. Inherited ones get these filters.
_INHERITED = {"germline", "normal_artifact", "panel_of_normals"}


@helper
def _is_base(text: Bytes, at: int) -> bool:
    """Whether an allele is one base."""
    letter = (text[at] & 0xDF) - ord("A")
    return bool(0 <= letter < 26 and _BASES >> letter & 1 and text[at + 1] <= _COMMA)


@helper
def _snvs(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Of an ALT column: a bit for each allele that is one base, and the number of alleles. REF is allele 0."""
    bits, alleles = 0, 1
    for i in range(at, end):
        if text[i - 1] == _COMMA or i == at:
            bits |= (alleles < _MOST_ALLELES and _is_base(text, i)) << min(alleles, _MOST_ALLELES)
            alleles += 1
    return bits, alleles


@helper
def _place_of_depths(text: Bytes, at: int, end: int) -> int:
    """Among the keys of a FORMAT column, or -1."""
    place = 0
    for i in range(at, end - 1):
        if u16(text, i) == _AD and (i == at or text[i - 1] == _COLON) and (i + 2 == end or text[i + 2] == _COLON):
            return place
        place += text[i] == _COLON
    return -1


@helper
def _read_depths(text: Bytes, at: int, end: int, place: int, snvs: int, alleles: int, out: NDArray[np.int32]) -> None:
    """Ref, alt and other from a sample's column; all 0 unless it has a depth for each allele."""
    while place and at < end:
        place -= text[at] == _COLON
        at += 1
    ref = alt = total = found = 0
    more = at < end
    while more:
        depth, at = number(text, at, end)
        depth, at = min(depth, _MOST_DEPTH), at + (text[at] == _POINT)
        ref = ref if found else depth
        alt = max(alt, depth * (snvs >> min(found, _MOST_ALLELES) & 1))
        total, found, more, at = total + depth, found + 1, text[at] == _COMMA, at + 1
    whole = found == alleles
    out[0], out[1], out[2] = ref * whole, alt * whole, min(total - ref - alt, _MOST_DEPTH) * whole


@kernel
def _parse(text: Bytes, columns: Ints, edges: Ints, sites: Ints, depths: NDArray[np.int32]) -> tuple[int, int]:
    """Fill a row for each SNV. Gives their number, and where the first line that is no record starts, or -1.

    The text ends in a line break. `edges` has room for the start of each column of a line, and its end.
    """
    rows, at, last = 0, 0, len(edges) - 1
    while at < len(text):
        edges[0], found = at, 1
        while text[at] != _NEWLINE:
            edges[min(found, last)] = at + 1
            found += text[at] == _TAB
            at += 1
        edges[last], at = at + 1, at + 1
        if text[edges[0]] == _HASH or text[edges[0]] <= _RETURN:
            continue
        if found != last:
            return rows, edges[0]
        position, end = number(text, edges[_POS], at)
        if text[end] == _POINT and text[end + 1] == _ZERO:  # as pandas writes them, and older bcftools reads them
            end += 2
        if end + 1 != edges[_POS + 1]:
            return rows, edges[0]
        snvs, alleles = _snvs(text, edges[_ALT], edges[_ALT + 1] - 1)
        if not (snvs and _is_base(text, edges[_REF])):
            continue
        place = _place_of_depths(text, edges[_FORMAT], edges[_FORMAT + 1] - 1)
        if place < 0:
            continue
        sites[rows, _POSITION], sites[rows, _CONTIG_AT], sites[rows, _FILTER_AT] = (
            position - 1,
            edges[_CHROM],
            edges[_FILTER],
        )
        sites[rows, _CONTIG_HASH] = hash_until(text, edges[_CHROM], at, _TAB + 0)[0]
        sites[rows, _FILTER_HASH] = hash_until(text, edges[_FILTER], at, _TAB + 0)[0]
        for i in range(len(columns)):
            column = _SAMPLES + columns[i]
            _read_depths(text, edges[column], edges[column + 1] - 1, place, snvs, alleles, depths[i, rows])
        rows += 1
    return rows, -1


def _words(text: bytes, hashes: Ints, starts: Ints) -> tuple[list[str], Ints]:
    """The distinct values of a column, and each row's among them."""
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return [text[at : text.index(_TAB, at)].decode(errors="replace") for at in starts[first].tolist()], which


def _is_usable(filters: str, header: vcf.VcfHeader) -> bool:
    names = set(filters.split(";"))
    return filters == "." or ("germline" in names and names <= _INHERITED if header.is_mutect else filters == "PASS")


def _one_row_a_position(at: Ints, depths: NDArray[np.int32]) -> Records:
    """From sorted positions. `bcftools norm` gives each allele of a position a record of its own."""
    has_depth = depths[:, 0] + depths[:, 1] > 0
    at, depths = at[has_depth], depths[has_depth]
    if len(first := run_starts(at)) < len(at):
        alts, at, depths = np.add.reduceat(depths[:, 1], first), at[first], np.maximum.reduceat(depths, first)
        depths[:, 2] = np.maximum(depths[:, 2], alts - depths[:, 1])
    return new_snps(at, depths)


@dataclass(frozen=True)
class AlleleFile:
    file: Location
    stamp: str
    header: vcf.VcfHeader

    def _sites(self, samples: list[str]) -> tuple[list[str], Ints, Ints, NDArray[np.int32]]:
        """The contigs' names; each usable SNV's contig and position; and its depths, by sample."""
        columns = np.array([self.header.samples.index(name) for name in samples])
        edges = np.zeros(_SAMPLES + len(self.header.samples) + 1, np.int64)
        known: dict[str, int] = {}
        parts = []
        for text in vcf.pieces(self.file):
            lines = text.count(_NEWLINE)
            sites, depths = np.empty((lines, 5), np.int64), np.empty((len(samples), lines, 3), np.int32)
            rows, fault = _parse(np.frombuffer(text, np.uint8), columns, edges, sites, depths)
            if fault >= 0:
                line = text[fault : fault + 40].partition(b"\n")[0].decode(errors="replace")
                raise CnvscaleError(f"{self.file}: {line!r} is no whole VCF record; check the file with bcftools view")
            sites, depths = sites[:rows], depths[:, :rows]
            filters, which = _words(text, sites[:, _FILTER_HASH], sites[:, _FILTER_AT])
            usable = np.array([_is_usable(word, self.header) for word in filters], bool)[which]
            names, which = _words(text, sites[:, _CONTIG_HASH], sites[:, _CONTIG_AT])
            contigs = np.array([known.setdefault(name, len(known)) for name in names], np.int64)[which]
            parts.append((contigs[usable], sites[usable, _POSITION], depths.compress(usable, axis=1)))
        all_contigs, positions, all_depths = zip(*parts, strict=True)
        return list(known), np.concatenate(all_contigs), np.concatenate(positions), np.concatenate(all_depths, axis=1)

    def read(self, samples: list[str], genome: Genome, ends: Ints) -> list[Records]:
        """Each sample's SNPs on the genome. One beyond the end that is given for its contig is a fault."""
        names, contigs, positions, depths = self._sites(samples)
        contigs = match_names(names, genome.names)[contigs]
        for i in np.flatnonzero((contigs >= 0) & (positions >= ends[contigs]))[:1]:
            raise CnvscaleError(
                f"{self.file}: {genome.names[contigs[i]]}:{positions[i] + 1} lies beyond the contig's end, so the "
                "genome builds differ; give variants that were called on the samples' reference"
            )
        rows = np.flatnonzero(
            (contigs >= 0) & (positions >= genome.origins[contigs]) & (positions < genome.lengths[contigs])
        )
        at = positions[rows] + genome.shifts[contigs[rows]]
        order = np.argsort(at, kind="stable")
        at, rows = at[order], rows[order]
        found = [_one_row_a_position(at, own.take(rows, axis=0)) for own in depths]
        for name in (name for name, snps in zip(samples, found, strict=True) if not len(snps)):
            raise CnvscaleError(
                f"{self.file}: no SNV that passes its filters has allele depths (AD) for {name} on a contig such as "
                f"{genome.names[0]}; check the contigs' names, the FILTER column, and that AD lists every allele"
            )
        return found
