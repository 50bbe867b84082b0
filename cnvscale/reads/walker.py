"""The one pass over the reads: kernels that inflate BGZF blocks, walk BAM records and tally them.

Every length comes from the file, so each is checked against its buffer before it is used.
"""

from typing import Any, NamedTuple

from cnvscale.arrays import Bytes, Flags, Ints
from cnvscale.jit import helper, kernel
from cnvscale.methods.events.evidence import CLIP, LEFT, MAX_INSERT, MAX_SIZE, OUTWARD_STEP, PAIR, RIGHT, SPLIT
from cnvscale.reads import alleles, sam
from cnvscale.reads.alleles import Pileup
from cnvscale.reads.bgzf import MAX_BLOCK, block_size
from cnvscale.reads.binary import hash_until, i32, look_up, u16, u32
from cnvscale.reads.tags import MQ, RG, SA, find_tag, next_alignment

MAX_RECORD = 1 << 24
LONG_READ = 1000
MIN_CLIP = 8
MIN_DELETION = 50  # a CIGAR's D of this length is a junction; the least that min_size allows
MAX_ROWS_PER_BIN = 256
ROWS_PER_BLOCK = 4 * (MAX_BLOCK // 36 + 2) + MAX_ROWS_PER_BIN
_SNPS_PER_BLOCK = alleles.most_rows(MAX_BLOCK)

OK, FULL, BAD_BLOCK, BAD_RECORD, HUGE_RECORD, UNSORTED = range(6)
# Tally.state: the totals, then what the kernels keep between calls.
RECORDS, READS, BASES, PAIRED, DUPLICATES, CLIPPED, SPLICED, LONG = range(8)
ROWS, ROWS_BIN, ROWS_IN_BIN, LAST_KEY, PENDING, CURSOR = range(8, 14)
STATE_SIZE = 14


class Rules(NamedTuple):
    """What the kernels know about one file."""

    contigs: Ints  # per contig: flat position of its first base (-1: not in the store), length, whether accessory
    contig_names: Ints
    limits: Ints  # per read group: pairs with longer inserts are kept; 0: pairs tell nothing
    outward: Flags  # per read group: its pairs face outward, as mate pairs do
    any_outward: bool
    group_names: Ints
    shortest_limit: int
    insert_mask: int  # inserts are tallied where position & mask is 0, which spares most searches for the RG tag
    min_mapq: int


class Tally(NamedTuple):
    """What the kernels fill, for flat positions from start to stop."""

    start: int
    stop: int
    counts: Ints  # per 100 bp: reads, ambiguous reads, MAPQ sum
    inserts: Ints
    rows: Ints  # in the order of evidence.ROW
    state: Ints


class Read(NamedTuple):
    contig: int
    start: int
    end: int
    flag: int
    mapq: int
    mate_contig: int
    mate_start: int
    left_clip: int
    right_clip: int
    bases: int
    cigar: int
    operations: int  # 0 unless one of them is a long deletion
    tags: int
    tags_end: int


@helper
def _emit(tally: Tally, fields: tuple[int, ...]) -> None:
    state, rows = tally.state, tally.rows
    row = state[ROWS]
    if state[ROWS_IN_BIN] < MAX_ROWS_PER_BIN and row < len(rows):
        for i in range(len(fields)):
            rows[row, i] = fields[i]
        state[ROWS] += 1
        state[ROWS_IN_BIN] += 1


@helper
def _fragment(start: int, mate_start: int) -> int:
    """A tag that the reads of a fragment share, and its unmarked duplicates too."""
    return (min(start, mate_start) * 40503 + max(start, mate_start) * 7) & 0xFFFF


@helper
def _read_group(data: Bytes, at: int, end: int, names: Ints) -> int:
    if names.shape[1] < 2:
        return 0
    at = find_tag(data, at, end, RG + 0)
    return max(look_up(names, hash_until(data, at, end, 0)[0]), 0) if at >= 0 else 0


@helper
def _leads_to_accessory(read: Read, other: int, rules: Rules) -> bool:
    """Such a link is kept at any MAPQ, as an alt draws reads by its likeness. Within a contig, names change nothing."""
    return other != read.contig and rules.contigs[other, 2] != 0


@helper
def _note_splits(data: Bytes, read: Read, rules: Rules, tally: Tally) -> None:
    """A junction to each alignment of the SA tag that continues this one in the read."""
    at = find_tag(data, read.tags, read.tags_end, SA + 0)
    if at < 0 or data[at - 1] != 90:
        return
    _, end = hash_until(data, at, read.tags_end, 0)
    reverse = read.flag & sam.REVERSE != 0
    first = read.right_clip if reverse else read.left_clip
    last = first + read.bases
    primary_start = -1 if read.flag & sam.NOT_PRIMARY else read.start
    while 0 <= at < end:
        at, name, start, stop, other_reverse, other_first, other_last, mapq = next_alignment(data, at, end)
        contig = look_up(rules.contig_names, name)
        if primary_start < 0:
            primary_start = start
        if at < 0 or contig < 0 or rules.contigs[contig, 0] < 0 or start < 0 or stop > rules.contigs[contig, 1]:
            continue
        # Each contig keeps its own view of a junction; within a contig the primary record speaks for all.
        if read.flag & sam.NOT_PRIMARY and contig == read.contig:
            continue
        if min(mapq, read.mapq) < rules.min_mapq and not _leads_to_accessory(read, contig, rules):
            continue
        follows = other_first > first
        shared = last - other_first if follows else other_last - first
        if abs(shared) > 60 or follows != (other_last > last):
            continue
        side = LEFT if follows != reverse else RIGHT
        other_side = RIGHT if follows != other_reverse else LEFT
        here = rules.contigs[read.contig, 0] + (read.end if side == LEFT else read.start)
        there = rules.contigs[contig, 0] + (stop if other_side == LEFT else start)
        # Bases that both alignments claim go to one of them, the same whichever end was read first.
        shared = max(shared, 0)
        if (side == LEFT) if side != other_side else (here < there):
            here += -shared if side == LEFT else shared
        else:
            there += -shared if other_side == LEFT else shared
        _emit(tally, (here, there, SPLIT, side, other_side, shared, 0, _fragment(primary_start, read.mate_start)))


@helper
def _longest_part(data: Bytes, cigar: int, operations: int) -> tuple[int, int]:
    """Of a read with long deletions: the middle of the longest part between them, from its start; and their length."""
    at = begin = best = middle = deleted = 0
    for i in range(operations + 1):
        word = u32(data, cigar + 4 * i) if i < operations else MIN_DELETION << 4 | sam.DELETE
        operation, run = word & 15, word >> 4
        if operation == sam.DELETE and run >= MIN_DELETION:
            if at - begin > best:
                best, middle = at - begin, (begin + at) // 2
            begin, deleted = at + run, deleted + run * (i < operations)
        at += run * (sam.CONSUMES_REFERENCE >> operation & 1)
    return middle, deleted


@helper
def _note_deletions(data: Bytes, read: Read, rules: Rules, tally: Tally) -> None:
    """Some aligners write a deletion into the CIGAR, where others split the read."""
    shift, at = rules.contigs[read.contig, 0], read.start
    for i in range(read.operations):
        word = u32(data, read.cigar + 4 * i)
        operation, run = word & 15, word >> 4
        if operation == sam.DELETE and run >= MIN_DELETION and read.start < at < read.end - run:
            _emit(
                tally, (shift + at, shift + at + run, SPLIT, LEFT, RIGHT, 0, 0, _fragment(read.start, read.mate_start))
            )
        at += run * (sam.CONSUMES_REFERENCE >> operation & 1)


@helper
def _note_pair(data: Bytes, read: Read, insert: int, rules: Rules, tally: Tally) -> None:
    mate = read.mate_contig
    same_contig = mate == read.contig
    reverse, mate_reverse = read.flag & sam.REVERSE != 0, read.flag & sam.MATE_REVERSE != 0
    if same_contig and (read.mate_start < read.start or (read.mate_start == read.start and read.flag & sam.SECOND)):
        return
    group = _read_group(data, read.tags, read.tags_end, rules.group_names)
    limit = rules.limits[group]
    if limit == 0 or rules.contigs[mate, 0] < 0:
        return
    if rules.outward[group]:
        # Such libraries also hold ordinary short fragments.
        if same_contig and mate_reverse and not reverse and insert <= LONG_READ:
            return
        reverse, mate_reverse = not reverse, not mate_reverse
    if same_contig and reverse != mate_reverse and (read.mate_start < read.start + 50 if reverse else insert <= limit):
        return
    at = find_tag(data, read.tags, read.tags_end, MQ + 0)
    mate_mapq = data[at] + 0 if at >= 0 else read.mapq
    if min(read.mapq, mate_mapq) < rules.min_mapq and not _leads_to_accessory(read, mate, rules):
        return
    length = read.left_clip + read.bases + read.right_clip
    here = rules.contigs[read.contig, 0] + (read.start if reverse else read.end)
    there = min(max(read.mate_start + (0 if mate_reverse else length), 0), rules.contigs[mate, 1])
    side, other_side = RIGHT if reverse else LEFT, RIGHT if mate_reverse else LEFT
    size = min(insert, MAX_SIZE) if same_contig and mate_reverse and not reverse else MAX_SIZE
    fragment = _fragment(read.start, read.mate_start)
    _emit(tally, (here, rules.contigs[mate, 0] + there, PAIR, side, other_side, size, group, fragment))


@helper
def _note_junctions(data: Bytes, read: Read, odd_pair: bool, insert: int, rules: Rules, tally: Tally) -> None:
    shift = rules.contigs[read.contig, 0]
    if (shift + read.start) // 100 != tally.state[ROWS_BIN]:
        tally.state[ROWS_BIN], tally.state[ROWS_IN_BIN] = (shift + read.start) // 100, 0
    if max(read.left_clip, read.right_clip) >= MIN_CLIP:
        _note_splits(data, read, rules, tally)
        if read.mapq >= rules.min_mapq and not read.flag & sam.NOT_PRIMARY:
            fragment = _fragment(read.start, read.mate_start if read.flag & sam.PAIRED else read.end)
            if read.left_clip >= MIN_CLIP:
                _emit(tally, (shift + read.start, 0, CLIP, RIGHT, 0, 0, 0, fragment))
            if read.right_clip >= MIN_CLIP:
                _emit(tally, (shift + read.end, 0, CLIP, LEFT, 0, 0, 0, fragment))
    if read.operations and read.mapq >= rules.min_mapq and not read.flag & sam.NOT_PRIMARY:
        _note_deletions(data, read, rules, tally)
    if odd_pair:
        _note_pair(data, read, insert, rules, tally)


@kernel
def walk(data: Bytes, at: int, end: int, rules: Rules, tally: Tally) -> tuple[int, int]:
    """Tally the whole records between two offsets. Gives a status, and the offset of the first record left."""
    contigs, counts, state = rules.contigs, tally.counts, tally.state
    while at + 4 <= end:
        size = i32(data, at)
        if size < 32:
            return BAD_RECORD, at
        if size > MAX_RECORD:
            return HUGE_RECORD, at
        record, record_end = at, at + 4 + size
        if record_end > end:
            break
        contig, start = i32(data, record + 4), i32(data, record + 8)
        operations, flag, length = u16(data, record + 16), u16(data, record + 18), i32(data, record + 20)
        mate_contig = i32(data, record + 24)
        cigar = record + 36 + (u16(data, record + 12) & 0xFF)
        tags = cigar + 4 * operations + (length + 1) // 2 + length
        if length < 0 or tags > record_end or min(contig, mate_contig) < -1 or max(contig, mate_contig) >= len(contigs):
            return BAD_RECORD, at
        at = record_end
        if contig < 0 or start < 0:
            continue
        if contig << 32 | start < state[LAST_KEY]:
            return UNSORTED, record
        state[LAST_KEY] = contig << 32 | start
        shift, last_base = contigs[contig, 0], contigs[contig, 1] - 1
        if shift < 0:
            continue
        start = min(start, last_base)
        # A read's depth belongs to the block of its middle; all else about it, to the block of its start.
        ours = tally.start <= shift + start < tally.stop
        state[RECORDS] += ours
        if flag & (sam.UNMAPPED | sam.QC_FAILED | sam.DUPLICATE):
            state[DUPLICATES] += ours and flag & (sam.DUPLICATE | sam.NOT_PRIMARY) == sam.DUPLICATE
            continue

        span = bases = left_clip = right_clip = skips = 0
        gapped = False
        for i in range(operations):
            word = u32(data, cigar + 4 * i)
            operation, run = word & 15, word >> 4
            span += run * (sam.CONSUMES_REFERENCE >> operation & 1)
            bases += run * (sam.CONSUMES_READ >> operation & 1)
            skips += operation == sam.SKIP
            gapped |= (operation == sam.DELETE) & (run >= MIN_DELETION)
            if sam.SOFT <= operation <= sam.HARD:
                if span or bases:
                    right_clip += run
                else:
                    left_clip += run
        if bases == 0:  # a stand-in CIGAR; the real one, in the CG tag, covers the same span
            bases, left_clip, right_clip, skips = length, 0, 0, 0
        mapq = min(u16(data, record + 12) >> 8, 60)
        primary = not flag & sam.NOT_PRIMARY
        middle, deleted = _longest_part(data, cigar, operations) if gapped else (span // 2, 0)
        where = (shift + min(start + middle, last_base) - tally.start) // 100
        if primary and 0 <= where < counts.shape[1]:
            counts[0, where] += 1
            counts[1, where] += mapq < rules.min_mapq
            counts[2, where] += mapq
        if not ours:
            continue

        # Not TLEN, which aligners define in several ways, and which a CRAM gives only with its reference.
        mate_start = i32(data, record + 28)
        insert, odd_pair = abs(mate_start - start) + bases - deleted * (mate_start > start + deleted), False
        if primary:
            state[READS] += 1
            state[BASES] += bases
            state[PAIRED] += flag & sam.PAIRED
            state[CLIPPED] += left_clip + right_clip > 0
            state[SPLICED] += skips > 0
            state[LONG] += bases > LONG_READ
            if flag & (sam.PAIRED | sam.MATE_UNMAPPED) == sam.PAIRED and mate_contig >= 0:
                strands = flag & (sam.REVERSE | sam.MATE_REVERSE)
                forward = strands == sam.MATE_REVERSE
                inward = (forward & (start <= mate_start)) | ((strands == sam.REVERSE) & (start >= mate_start))
                odd_pair = (mate_contig != contig) | (not inward) | (insert > rules.shortest_limit)
                leftmost = (start & rules.insert_mask == 0) & (mate_contig == contig) & (start <= mate_start)
                if leftmost & (forward | (rules.any_outward & (strands == sam.REVERSE))):
                    group = _read_group(data, tags, record_end, rules.group_names)
                    if forward != rules.outward[group]:
                        tally.inserts[group, min(insert if forward else insert // OUTWARD_STEP, MAX_INSERT)] += 1
        if odd_pair or gapped or max(left_clip, right_clip) >= MIN_CLIP:
            stop, listed = min(start + span, last_base + 1), operations * gapped
            read = Read(
                contig, start, stop, flag, mapq, mate_contig, mate_start, left_clip, right_clip, bases, cigar, listed,
                tags, record_end,
            )  # fmt: skip
            _note_junctions(data, read, odd_pair, insert, rules, tally)
    return OK, at


@kernel
def inflate_and_walk(
    piece: Bytes, base: int, first: int, last: int, buffer: Bytes, gunzip: Any, handle: int, rules: Rules, tally: Tally,
    pileup: Pileup,
) -> int:  # fmt: skip
    """Tally the records between two virtual offsets, as far as this piece of the file, which starts at `base`, goes.

    The state keeps the file offset of the next block, and the bytes of an unfinished record at the buffer's start.
    """
    state, counts_alleles = tally.state, pileup.start < pileup.stop
    while state[CURSOR] << 16 < last:
        at = state[CURSOR] - base
        size = block_size(piece, at) if at >= 0 else -1
        if size <= 0:
            return BAD_BLOCK if size else OK
        if state[ROWS] + ROWS_PER_BLOCK > len(tally.rows):
            return FULL
        if counts_alleles and pileup.state[alleles.ROWS] + _SNPS_PER_BLOCK > len(pileup.rows):
            return FULL
        filled, inflated = state[PENDING], u32(piece, at + size - 4)
        if filled + inflated > len(buffer):
            return HUGE_RECORD
        if gunzip(handle, piece.ctypes.data + at, size, buffer.ctypes.data + filled, inflated, 0):
            return BAD_BLOCK
        begin = first & 0xFFFF if state[CURSOR] == first >> 16 else 0
        used = last & 0xFFFF if state[CURSOR] == last >> 16 else inflated
        if not begin <= used <= inflated:
            return BAD_RECORD
        status, rest = walk(buffer, begin, filled + used, rules, tally)
        if status != OK:
            return status
        if counts_alleles:
            alleles.pile_up(buffer, begin, rest, rules.contigs, pileup)
        state[PENDING] = filled + used - rest
        if rest:
            for i in range(state[PENDING]):
                buffer[i] = buffer[rest + i]
        state[CURSOR] += size
    return OK
