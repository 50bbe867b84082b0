"""Kernels that count the bases of reads at each position, in a window that slides along with the reads.

A read adds its good bases to the depth without looking at them. Only those that differ from the reference, which an
XOR finds among 16 at a time, are looked at one by one.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Ints
from cnvscale.genome import BIN_SIZE
from cnvscale.jit import helper, inlined, kernel
from cnvscale.methods.alleles.snps import MIN_ALT_READS
from cnvscale.reads import sam
from cnvscale.reads.binary import i32, i64, u16, u32

MIN_MAPQ = 20  # one read in a hundred is misplaced
MIN_QUALITY = 13  # one base in twenty is wrong; a missing quality is 255
# Within this many bases of an indel, a clip or a read's end, an aligner cannot tell a mismatch from a gap or a clip.
EDGE = 5
# Indels lie thousands of bases apart, so a read with two is nearly always out of step in a tandem repeat.
MAX_GAPS = 1
# A read counts this far from its start, which bounds the window and the reference that a block needs around it.
REACH = 1000
WINDOW = 8 * REACH
DEPTH = 4  # the window's row of all good bases, after those of the mismatches to A, C, G and T
ROWS, FIRST, USED = range(3)  # Pileup.state: the rows filled, the window's flat start, and its columns in use

_LEFT_OUT = sam.UNMAPPED | sam.QC_FAILED | sam.DUPLICATE | sam.NOT_PRIMARY
_ALIGNED = sam.CONSUMES_READ & sam.CONSUMES_REFERENCE
_IN_SEQ = sam.CONSUMES_READ | 1 << sam.SOFT
_GAPS = 1 << sam.INSERT | 1 << sam.DELETE
_PLAIN = sum(1 << sam.BASES.index(base) for base in b"ACGT")
_A, _C, _G, _T = b"ACGT"
_WORD = 16  # bases in 64 bits
_LOW_NIBBLES = 0x0F0F0F0F0F0F0F0F
trailing_zeros: Any = numbers.trailing_zeros


class Pileup(NamedTuple):
    """What the kernels fill, for flat positions from start to stop."""

    start: int
    stop: int
    # From REACH before the start to REACH after the stop, packed as reads are: from its first base, then its second.
    reference: Bytes
    window: NDArray[np.int32]
    mismatches: Ints  # per bin
    rows: Ints  # position, ref, alt and other, wherever alt reaches MIN_ALT_READS
    state: Ints


def most_rows(size: int) -> int:
    """That so many bytes of records can add. A base takes more than a byte."""
    return size // MIN_ALT_READS + WINDOW + REACH


@helper
def _code(letter: int) -> np.uint8:
    """By comparisons, which unlike a table let the loop work on many letters at once."""
    code = np.uint8((letter == _A) | (letter == _C) << 1 | (letter == _G) << 2 | (letter == _T) << 3)
    return code if code else np.uint8(15)


@kernel
def _pack(letters: Bytes, out: Bytes) -> None:
    for i in range(len(letters) // 2):
        out[i] = _code(letters[2 * i]) << 4 | _code(letters[2 * i + 1])


def packed(bases: bytes) -> Bytes:
    """Capitals as a Pileup's reference."""
    letters, out = np.frombuffer(bases, np.uint8), np.zeros((2, len(bases) // 2 + _WORD), np.uint8)
    for phase in range(2 if bases else 0):
        _pack(letters[phase:], out[phase])
    return out.ravel()


@kernel
def slide(pileup: Pileup, to: int) -> None:
    """Start the window at another flat position, and make rows of what it leaves."""
    window, rows, state = pileup.window, pileup.rows, pileup.state
    first, used = state[FIRST], state[USED]
    # It moves back where the file has its contigs in another order than the store.
    done = min(to - first, used) if to >= first else used
    for column in range(max(pileup.start - first, 0), min(pileup.stop - first, done)):
        at = np.uint64(column)  # unsigned, as in binary.py
        a, c, g, t = window[0, at], window[1, at], window[2, at], window[3, at]
        alt = max(max(a, c), max(g, t))
        if alt >= MIN_ALT_READS and state[ROWS] < len(rows):
            row, others = state[ROWS], a + c + g + t
            rows[row, 0], rows[row, 1] = first + column, window[DEPTH, at] - others
            rows[row, 2], rows[row, 3] = alt, others - alt
            state[ROWS] += 1
    for kind in range(DEPTH + 1):
        for i in range(np.uint64(used - done)):
            window[kind, i] = window[kind, i + np.uint64(done)]
        for i in range(np.uint64(used - done), np.uint64(used)):
            window[kind, i] = 0
    state[FIRST], state[USED] = to, used - done


@helper
def _in_order(word: int) -> int:
    """BAM has the first base of a byte in its high half."""
    return (word & _LOW_NIBBLES) << 4 | (word >> 4 & _LOW_NIBBLES)


@inlined
def _add_stretch(data: Bytes, bases: int, qualities: int, low: int, high: int, zero: int, pileup: Pileup) -> None:
    """Count the bases from low to high of a read. Without gaps, its first base would lie at flat position `zero`."""
    window, reference, column = pileup.window, pileup.reference, zero - pileup.state[FIRST]
    source, target = np.uint64(qualities + low), np.uint64(column + low)
    for i in range(np.uint64(high - low)):
        window[DEPTH, target + i] += data[source + i] >= MIN_QUALITY
    pileup.state[USED] = max(pileup.state[USED], column + high)

    offset = zero - pileup.start + REACH
    byte = (offset & 1) * (len(reference) // 2) + (offset >> 1)
    for base in range(low & ~1, high, _WORD):
        ours, theirs = i64(data, bases + base // 2), i64(reference, byte + base // 2)
        if ours == theirs:
            continue
        differing = _in_order(ours ^ theirs) & ~(-16 << 4 * min(high - base - 1, _WORD - 1))
        while differing:
            bit = trailing_zeros(differing) & ~3
            differing &= ~(15 << bit)
            i, code, expected = base + bit // 4, ours >> (bit ^ 4) & 15, theirs >> (bit ^ 4) & 15
            if i < low or data[qualities + i] < MIN_QUALITY or code == 0:  # `=` is the reference's base
                continue
            if _PLAIN >> code & _PLAIN >> expected & 1:
                window[trailing_zeros(code), column + i] += 1
                if pileup.start <= zero + i < pileup.stop:
                    pileup.mismatches[(zero + i - pileup.start) // BIN_SIZE] += 1
            else:
                window[DEPTH, column + i] -= 1


@kernel
def pile_up(data: Bytes, at: int, end: int, contigs: Ints, pileup: Pileup) -> None:
    """Count records that the walker has passed, and so found to be in order and to hold their bases and qualities."""
    while at < end:
        record, at = at, at + 4 + i32(data, at)
        contig, start, flag = i32(data, record + 4), i32(data, record + 8), u16(data, record + 18)
        if flag & _LEFT_OUT or u16(data, record + 12) >> 8 < MIN_MAPQ or min(contig, start) < 0:
            continue
        shift, stop = contigs[contig, 0], min(start + REACH, contigs[contig, 1])
        if shift < 0 or not pileup.start - REACH < shift + start < pileup.stop:
            continue
        if not 0 <= shift + start - pileup.state[FIRST] <= WINDOW - REACH:
            slide(pileup, shift + start)
        # Where mates overlap, the one that starts later speaks for both.
        mate_start = i32(data, record + 28)
        has_mate = (flag & (sam.PAIRED | sam.MATE_UNMAPPED) == sam.PAIRED) & (i32(data, record + 24) == contig)
        leads = has_mate & (mate_start + (flag & sam.SECOND == 0) > start)
        stop = min(stop, mate_start + EDGE if leads else stop)

        operations, length = u16(data, record + 16), i32(data, record + 20)
        cigar = record + 36 + (u16(data, record + 12) & 0xFF)
        bases, gaps = cigar + 4 * operations, 0
        for i in range(operations):
            gaps += _GAPS >> (u32(data, cigar + 4 * i) & 15) & 1
        if gaps > MAX_GAPS:
            continue
        begin, base, position = 0, 0, start
        for i in range(operations + 1):
            word = u32(data, cigar + 4 * i) if i < operations else sam.HARD
            operation, run = word & 15, word >> 4
            if not _ALIGNED >> operation & 1:
                zero = position - base
                # The edge also keeps the last word of bases that is loaded inside the record.
                low, high = begin + EDGE, min(base - EDGE, stop - zero)
                if low < high and base <= length:
                    _add_stretch(data, bases, bases + (length + 1) // 2, low, high, shift + zero, pileup)
                begin = base + run * (_IN_SEQ >> operation & 1)
            base += run * (_IN_SEQ >> operation & 1)
            position += run * (sam.CONSUMES_REFERENCE >> operation & 1)
