"""Drive the walker over byte ranges of a BAM or CRAM."""

from contextlib import AbstractContextManager, closing, nullcontext

import numpy as np

from cnvscale.arrays import Ints, Records, union
from cnvscale.contigs import accessory
from cnvscale.errors import CnvscaleError
from cnvscale.genome import BIN_SIZE, Genome, match_names
from cnvscale.methods.events import evidence
from cnvscale.reads import alleles, bgzf, cram, walker
from cnvscale.reads.alignments import Alignments
from cnvscale.reads.binary import name_table
from cnvscale.reads.collector import Collector
from cnvscale.reads.header import Header
from cnvscale.reads.index import CONTIG_END, Index
from cnvscale.reads.walker import Rules, Tally

_COLUMNS = evidence.ROW.names or ()
TOTALS = ("records", "reads", "bases", "paired", "duplicates", "clipped", "spliced", "long")


def rules_for(header: Header, genome: Genome, min_mapq: int) -> Rules:
    """Rules that know no insert size yet, and so keep no pairs."""
    found = match_names(header.names, genome.names)
    # A contig that is not called may be longer here than in the store, and must not spill into the next.
    fits = (found >= 0) & (header.lengths <= np.diff(genome.offsets)[found] * BIN_SIZE)
    shifts = np.where(fits, genome.shifts[found], -1)
    contigs = np.column_stack([shifts, header.lengths, accessory(genome)[found]])
    limits = np.zeros(max(len(header.groups), 1), np.int64)
    outward = np.zeros(len(limits), bool)
    return Rules(
        contigs, name_table(header.names), limits, outward, False, name_table(header.groups), 1 << 31, 0, min_mapq
    )


def byte_ranges(index: Index, rules: Rules, genome: Genome, blocks: list[tuple[int, int]]) -> list[Ints]:
    """For each range of bins, the intervals of file offsets that hold its reads."""
    in_file = np.full(len(genome.names), -1)
    known = index.contigs[rules.contigs[index.contigs, 0] >= 0]
    in_file[genome.contig_of(rules.contigs[known, 0])] = known
    result = []
    for start, stop in blocks:
        contigs, first, last = genome.pieces(start, stop)
        low = (first - genome.offsets[contigs]) * BIN_SIZE
        high = np.where(last == genome.offsets[contigs + 1], CONTIG_END, (last - genome.offsets[contigs]) * BIN_SIZE)
        present = in_file[contigs] >= 0
        keys = in_file[contigs[present]] << 32
        result.append(union(index.ranges(keys | low[present], keys | high[present])))
    return result


class Scan:
    """The tally of one range of bins; and its alleles, if the reference's bases around it are given."""

    def __init__(self, alignments: Alignments, rules: Rules, start: int, stop: int, bases: bytes = b"") -> None:
        self.alignments, self.rules, self.alleles = alignments, rules, Collector(start, stop, bases)
        self.buffer = np.empty(walker.MAX_RECORD + (8 << 20), np.uint8)
        self.tally = Tally(
            start * BIN_SIZE,
            stop * BIN_SIZE,
            np.zeros((3, stop - start), np.int64),
            np.zeros((len(rules.limits), evidence.MAX_INSERT + 1), np.int32),
            np.empty((8 * walker.ROWS_PER_BLOCK, len(_COLUMNS)), np.int64),
            np.zeros(walker.STATE_SIZE, np.int64),
        )

    @property
    def totals(self) -> dict[str, int]:
        return dict(zip(TOTALS, self.tally.state.tolist(), strict=False))

    @property
    def inserts(self) -> Records:
        return evidence.insert_counts(self.tally.inserts)

    @property
    def rows(self) -> Records:
        """Clips near the block's edges are all kept, as reads of the next block may share them."""
        rows = np.empty(self.tally.state[walker.ROWS], evidence.ROW)
        for name, column in zip(_COLUMNS, self.tally.rows.T, strict=True):
            rows[name] = column[: len(rows)]
        return evidence.without_lone_clips(rows, self.tally.start + walker.LONG_READ, self.tally.stop)

    def read(self, first: int, last: int, *, whole: bool = True) -> None:
        """Unless `whole`, the last offset of a BAM may lie inside a record."""
        self.tally.state[[walker.LAST_KEY, walker.PENDING]] = 0
        if self.alignments.cram_header:
            self._read_cram(first, last)
            return
        self._read_bam(first, last)
        state = self.tally.state
        if whole and (state[walker.PENDING] or state[walker.CURSOR] << 16 < last):
            self._check(walker.BAD_RECORD)

    def _read_bam(self, first: int, last: int) -> None:
        self.tally.state[walker.CURSOR] = first >> 16
        stop = min((last >> 16) + (bgzf.MAX_BLOCK if last & 0xFFFF else 0), self.alignments.size)
        with bgzf.decompressor() as handle:
            for base, data in self.alignments.file.stream(first >> 16, stop, bgzf.MAX_BLOCK):
                arguments = (
                    np.frombuffer(data, np.uint8),
                    base,
                    first,
                    last,
                    self.buffer,
                    bgzf.gunzip,
                    handle,
                    self.rules,
                )
                while (status := walker.inflate_and_walk(*arguments, self.tally, self.alleles.pileup)) == walker.FULL:
                    self._make_room(walker.ROWS_PER_BLOCK)
                    self.alleles.make_room(bgzf.MAX_BLOCK)
                self._check(status)

    def _cram_reference(self) -> AbstractContextManager[str | None]:
        if not self.alleles.bases:
            return nullcontext()
        shifts, lengths, _ = self.rules.contigs.T
        starts = np.where(shifts >= 0, shifts - self.tally.start + alleles.REACH, -lengths)
        return cram.partial_fasta(self.alignments.cram_contigs, starts, lengths, self.alleles.bases)

    def _read_cram(self, first: int, last: int) -> None:
        file = self.alignments.file
        try:
            with (
                self.alignments.as_cram_file(data for _, data in file.stream(first, last)) as path,
                self._cram_reference() as fasta,
                closing(cram.bam_records(path, self.buffer, fasta)) as batches,
            ):
                for size in batches:
                    self._make_room(size // 9 + walker.MAX_ROWS_PER_BIN)
                    self._check(walker.walk(self.buffer, 0, size, self.rules, self.tally)[0])
                    if fasta:
                        self.alleles.make_room(size)
                        alleles.pile_up(self.buffer, 0, size, self.rules.contigs, self.alleles.pileup)
        except cram.CramError:
            raise self.alignments.damaged("a container cannot be decoded") from None
        except cram.LongRecordError:
            self._check(walker.HUGE_RECORD)

    def _make_room(self, rows: int) -> None:
        used = self.tally.state[walker.ROWS]
        if used + rows > len(self.tally.rows):
            larger = np.empty((2 * (used + rows), len(_COLUMNS)), np.int64)
            larger[:used] = self.tally.rows[:used]
            self.tally = self.tally._replace(rows=larger)

    def _check(self, status: int) -> None:
        where = "" if self.alignments.cram_header else f" near byte {self.tally.state[walker.CURSOR]:,}"
        if status == walker.UNSORTED:
            raise CnvscaleError(
                f"{self.alignments.file}: the reads are not in coordinate order; sort (samtools sort) and index it"
            )
        if status == walker.HUGE_RECORD:
            raise self.alignments.damaged(f"a record{where} is over the limit of {walker.MAX_RECORD >> 20} MB")
        if status != walker.OK:
            raise self.alignments.damaged(
                f"a {'block' if status == walker.BAD_BLOCK else 'record'}{where} is not valid"
            )
