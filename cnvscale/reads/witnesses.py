"""Take a few witnesses of a file's reference from each contig. Damage is passed over, as the scan reports it."""

import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

import numpy as np

from cnvscale.arrays import Flags, Ints
from cnvscale.genome import Genome, match_names
from cnvscale.methods.witnesses import Stretch, Witnesses, spelled
from cnvscale.reads import bgzf, cram, sam, walker
from cnvscale.reads.alignments import Alignments
from cnvscale.reads.header import Header
from cnvscale.reads.index import Index

# One such stretch is enough to show another sequence. A human's come to 7,000 bases, with about seven variants.
_BASES, _READS = 32, 9  # of a read; of a contig
_PLACES = 3  # on a contig, so that one may be masked
_FEW_LOOKS, _MOST_LOOKS = 256, 2048
_BYTES_A_LOOK = 2 << 20  # of the file; a look takes as long as the scan of a fiftieth of that
_LEAST_LETTERS = 3  # fewer make a simple repeat, a dark cycle or a placeholder
_CONTAINER_HEAD = 1 << 14  # bytes that hold the headers of a container and of its first slice
_CORE = struct.Struct("<iiiB3xHHi12x")
_LETTERS = str.maketrans("0123456789abcdef", sam.BASES.decode())
_UNTRUSTED = sam.UNMAPPED | sam.QC_FAILED | sam.NOT_PRIMARY


def _ungapped_reads(data: bytes, contig: int) -> Iterator[tuple[int, int, int]]:
    """Of BAM records that are aligned from end to end: the start, the length, and the offset of the bases."""
    at = 0
    while at + _CORE.size <= len(data):
        size, own, start, name_size, operations, flag, length = _CORE.unpack_from(data, at)
        cigar, at = at + _CORE.size + name_size, at + 4 + size
        if size < _CORE.size or at > len(data) or own > contig:
            return
        if own == contig and not flag & _UNTRUSTED and length >= _BASES and cigar + 4 * operations + length <= at:
            words = struct.unpack_from(f"<{operations}I", data, cigar)
            if words and all((sam.CONSUMES_READ & sam.CONSUMES_REFERENCE) >> (word & 15) & 1 for word in words):
                yield start, length, cigar + 4 * operations


def _middles(data: bytes, contig: int, count: int) -> list[Stretch]:
    """Of some reads. Near its ends, an aligner may take a gap for mismatches."""
    reads, found = list(_ungapped_reads(data, contig)), []
    for start, length, at in reads[:: max(len(reads) // count, 1)][:count]:
        skipped = (length - _BASES) // 4  # bytes, of two bases each
        text = data[at + skipped :][: _BASES // 2].hex().translate(_LETTERS)
        if set(text) <= set("ACGT") and len(set(text)) >= _LEAST_LETTERS:
            found.append(Stretch(start + 2 * skipped, start + 2 * skipped + _BASES, text))
    return found


def _of_bam(alignments: Alignments, offset: int) -> bytes:
    packed = alignments.file.read(offset >> 16, min((offset >> 16) + bgzf.MAX_BLOCK, alignments.size))
    # The offset may lie at the end of its block.
    return b"".join(text for _, text in islice(bgzf.blocks(packed), 2))[offset & 0xFFFF :][: bgzf.MAX_BLOCK]


def _of_cram(alignments: Alignments, header: Header, first: int, last: int) -> bytes:
    """Decoded against no bases, so that only those which the file itself holds come out as A, C, G or T."""
    buffer = np.empty(walker.MAX_RECORD + (8 << 20), np.uint8)
    with (
        alignments.as_cram_file([memoryview(alignments.file.read(first, last))]) as path,
        cram.partial_fasta(header.names, -header.lengths, header.lengths, b"") as fasta,
        closing(cram.bam_records(path, buffer, fasta)) as batches,
    ):
        return b"".join(buffer[:size].tobytes() for size in batches)


def _look(alignments: Alignments, header: Header, index: Index, contig: int, offset: int, count: int) -> list[Stretch]:
    with suppress(bgzf.BgzfError, cram.CramError, cram.LongRecordError):
        if not alignments.cram_header:
            return _middles(_of_bam(alignments, offset), contig, count)
        # A CRAM's bases are those of whatever FASTA decodes it, but each slice has the checksum of the true ones.
        head = alignments.file.read(offset, min(offset + _CONTAINER_HEAD, alignments.size))
        own, start, end, checksum = cram.first_slice(head, alignments.cram_header[4])
        if own == contig and checksum:
            return [Stretch(start, end, checksum)]
        later = index.stop_offsets[index.stop_offsets > offset]
        if len(later) and (own == contig or header.names[contig] not in header.checksums):
            return _middles(_of_cram(alignments, header, offset, int(later[0])), contig, count)
    return []


def _places(index: Index, contig: int, count: int, *, is_cram: bool) -> Ints:
    """Offsets at which a record or a container starts, spread over the contig's reads."""
    first, last = np.searchsorted(index.stop_keys, [contig << 32, (contig + 1) << 32])
    offsets = np.unique((index.start_offsets if is_cram else index.stop_offsets)[first:last])
    return np.unique(offsets[(2 * np.arange(count) + 1) * len(offsets) // (2 * count)]) if len(offsets) else offsets


def take_witnesses(alignments: Alignments, header: Header, index: Index, genome: Genome, called: Flags) -> Witnesses:
    """Of thousands of called contigs, only the longest give stretches."""
    found = match_names(header.names, genome.names)
    shared = index.contigs[((found >= 0) & (genome.lengths[found] == header.lengths))[index.contigs]]
    checksums = {int(found[i]): header.checksums[name] for i in shared if (name := header.names[i]) in header.checksums}
    looks = min(max(alignments.size // _BYTES_A_LOOK, _FEW_LOOKS), _MOST_LOOKS)
    contigs = sorted(shared[called[found[shared]]].tolist(), key=lambda contig: -header.lengths[contig])[:looks]

    def stretches(contig: int) -> str:
        places = _places(index, contig, min(looks // len(contigs), _PLACES), is_cram=bool(alignments.cram_header))
        taken = (_look(alignments, header, index, contig, at, _READS // len(places)) for at in places.tolist())
        return spelled(s for each in taken for s in each if 0 <= s.start < s.end <= header.lengths[contig])

    texts = alignments.file.each(stretches, contigs)
    return Witnesses(checksums, {int(found[i]): text for i, text in zip(contigs, texts, strict=True) if text})
