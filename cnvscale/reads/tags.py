"""The optional fields of a BAM record, for kernels. Nothing at or past `end` is read."""

from cnvscale.arrays import Bytes
from cnvscale.jit import helper
from cnvscale.reads.binary import hash_until, number, u16, u32

RG = ord("R") | ord("G") << 8
SA = ord("S") | ord("A") << 8
MQ = ord("M") | ord("Q") << 8
_COMMA, _SEMICOLON = ord(","), ord(";")


@helper
def _width(kind: int) -> int:
    if kind == 65 or kind == 67 or kind == 99:  # A C c
        return 1
    if kind == 83 or kind == 115:  # S s
        return 2
    if kind == 73 or kind == 105 or kind == 102:  # I i f
        return 4
    return 8 if kind == 100 else 0  # d


@helper
def find_tag(data: Bytes, at: int, end: int, tag: int) -> int:
    """Where the tag's value starts, with at least its first byte in bounds; -1 if it is absent."""
    while at + 4 <= end:
        if u16(data, at) == tag:
            return at + 3
        kind = data[at + 2] + 0
        at += 3
        if kind == 90 or kind == 72:  # Z H
            while at < end and data[at]:
                at += 1
            at += 1
        elif kind == 66 and at + 5 <= end:  # B
            at += 5 + _width(data[at] + 0) * u32(data, at + 1)
        elif _width(kind):
            at += _width(kind)
        else:
            break
    return -1


@helper
def next_alignment(data: Bytes, at: int, end: int) -> tuple[int, int, int, int, bool, int, int, int]:
    """Read one entry of an SA tag, such as `chr1,1001,+,50S100M,60,0;`.

    Gives where the next entry starts (-1 if this one is not whole), the hash of the contig's name, the start and
    end on it, whether it is reversed, the start and end in the read as it was sequenced, and the MAPQ.
    """
    name, at = hash_until(data, at, end, _COMMA)
    position, at = number(data, at + 1, end)
    reverse = at + 1 < end and data[at + 1] == 45
    at += 3
    left = right = bases = span = 0
    while at < end and data[at] != _COMMA:
        length, at = number(data, at, end)
        operation = data[at] if at < end else 0
        at += 1
        if operation == 83 or operation == 72:  # S H
            if bases:
                right += length
            else:
                left += length
        matches = operation == 77 or operation == 61 or operation == 88  # M = X
        if matches or operation == 73:  # I
            bases += length
        if matches or operation == 68 or operation == 78:  # D N
            span += length
    mapq, at = number(data, at + 1, end)
    _, at = hash_until(data, at, end, _SEMICOLON)
    before = right if reverse else left
    following = at + 1 if at <= end and bases else -1
    return following, name, position - 1, position - 1 + span, reverse, before, before + bases, mapq
