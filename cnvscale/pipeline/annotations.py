"""The GC and mappability of the bins: from the FASTA, from count tables and their files, or as the store has them."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Bytes, Ints
from cnvscale.genome import Genome
from cnvscale.methods.normalise.masks import NO_GC
from cnvscale.pipeline.counts import Table, read_annotation
from cnvscale.pipeline.job import Job, digest, key_of_tracks
from cnvscale.pipeline.reference import contigs_in, fingerprint_of
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.fasta import Fasta
from cnvscale.store import format1, shards
from cnvscale.store.contents import Reference
from cnvscale.store.group import write_group
from cnvscale.store.opening import Opened
from cnvscale.store.store import REFERENCES, Store

# It does not follow the block size, so that stores with the same reference give it the same key.
_CHUNK_BINS = 80_000
_BASES_A_TASK = 8_000_000


@dataclass(frozen=True)
class Annotations:
    """The tracks that are known without the FASTA."""

    tracks: dict[str, Bytes]
    gc_source: str = ""


def _stored(base: Opened, name: str) -> Bytes | None:
    store, reference = base.store, base.state.reference
    if reference.key.startswith(format1.MARK):
        return format1.reference_tracks(store, reference).get(name)
    group = store.group(REFERENCES, reference.key) if reference.key else None
    return group.read(name) if group and name in group.layouts else None


def of_tables(
    runner: Runner, job: Job, genome: Genome, tables: list[Table], base: Opened | None, *, all_given: bool
) -> Annotations:
    """A given file comes first. The store's tracks come before the tables' own, unless all its samples are given."""
    tracks, source = {}, ""
    for name, given in ("gc", job.gc), ("mappability", job.mappability):
        file = given or next((table.file for table in tables if name in table.annotations), None)
        track, origin = None, str(file)
        is_forgotten = base and name in job.forget and name in base.state.options.given
        if base and not given and not is_forgotten and (name in job.kept or not (file and all_given)):
            old = base.state.reference
            if name != "gc" or (old.has_gc and not old.is_fasta):
                track, origin = _stored(base, f"bin_{name}"), old.source
        if track is None and file:
            track, origin = runner.one("reference", read_annotation, (genome, name), file), str(file)
        if track is not None:
            tracks[f"bin_{name}"], source = track, origin if name == "gc" else source
    return Annotations(tracks, source)


def _gc(context: tuple[Fasta, Genome, Ints], bins: tuple[int, int]) -> Bytes:
    (fasta, genome, found), (start, stop) = context, bins
    contigs, first, last = genome.pieces(start, stop)
    starts = first * genome.bin_size - genome.shifts[contigs]
    stops = np.minimum(last * genome.bin_size - genome.shifts[contigs], genome.lengths[contigs])
    gc, known = np.full(stop - start, NO_GC, np.uint8), found[contigs] >= 0
    fasta.count_gc(found[contigs[known]], starts[known], stops[known], first[known] - start, genome.bin_size, gc)
    return gc


def write_tracks(store: Store, tracks: dict[str, Bytes]) -> str:
    """Gives their key."""
    key = key_of_tracks(tracks)
    if not store.find(REFERENCES, key):
        rows = min(_CHUNK_BINS, store.genome.bins)
        write_group(store.folder(REFERENCES, key), {}, {n: shards.encode(n, v, rows) for n, v in tracks.items()})
    return key


def _write(context: tuple[Store, dict[str, Bytes]], gc: list[Bytes]) -> str:
    return write_tracks(context[0], context[1] | {"bin_gc": np.concatenate(gc)})


def store_reference(runner: Runner, store: Store, known: Annotations, fasta: Fasta | None, old: Reference) -> Reference:
    if fasta is None or "bin_gc" in known.tracks:
        key = write_tracks(store, known.tracks) if known.tracks else ""
        return Reference(key, known.gc_source, fingerprint_of(fasta) if fasta else "")
    genome, stamp = store.genome, digest(fingerprint_of(fasta), *known.tracks.values())
    if old.stamp == stamp and store.find(REFERENCES, old.key):
        return old
    step = max(_BASES_A_TASK // genome.bin_size, 1)
    pieces = [(at, min(at + step, genome.bins)) for at in range(0, genome.bins, step)]
    gc = runner.start("reference", _gc, (fasta, genome, contigs_in(fasta, genome)), pieces)
    return Reference(runner.combine("reference", _write, (store, known.tracks), gc), str(fasta.file), stamp, True)
