"""From a scan's blocks to its groups. A finished block waits as a record, so that a broken-off scan can go on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cnvscale.arrays import Flags, Ints, Records
from cnvscale.errors import DamagedStoreError
from cnvscale.methods.events.evidence import INSERT_COUNT, ROW, insert_histograms, read_places
from cnvscale.methods.witnesses import Witnesses
from cnvscale.store import records, shards
from cnvscale.store.group import Arrays, Group, write_group
from cnvscale.store.schema import SAMPLE_TRACKS
from cnvscale.store.shards import Encoded
from cnvscale.store.store import ALLELES, SCANS, Store
from cnvscale.store.variables import columns_of, snp_columns, tile_of

BLOCKS = "blocks"  # the folder of those records
_GROUPS_A_CHUNK = 64
_WITNESSES = {"contig_md5": "checksums", "contig_witnesses": "stretches"}  # the arrays, and the fields that they hold


def _chunk(name: str, values: Ints, store: Store) -> Any:
    return np.frombuffer(shards.encode_chunk(name, values, store.block), np.uint8)


def _track(chunks: list[Any], store: Store) -> Encoded:
    return Encoded((store.genome.bins,), store.block, [chunk.tobytes() for chunk in chunks])


@dataclass(frozen=True)
class Block:
    """What the scan of one block found."""

    reads: Any  # the tracks, each as the bytes of its chunk
    ambiguous_reads: Any
    mapq_sum: Any
    totals: dict[str, int]
    inserts: Records
    contigs: Ints  # those that have reads here
    tile_reads: Ints  # from the tile that the block starts in
    junctions: Records


def new_block(
    store: Store,
    block: int,
    counts: Ints,
    totals: dict[str, int] | None = None,
    inserts: Records | None = None,
    junctions: Records | None = None,
) -> Block:
    """`counts` has a row for each track."""
    genome, (start, stop) = store.genome, store.blocks[block]
    reads = counts[0].clip(0).astype(np.int64)
    contigs, first, _ = genome.pieces(start, stop)
    tiles = np.arange(start - start % genome.tile, stop, genome.tile)
    reads_chunk, ambiguous, mapq = (_chunk(name, row, store) for name, row in zip(SAMPLE_TRACKS, counts, strict=True))
    return Block(
        reads_chunk,
        ambiguous,
        mapq,
        totals or {},
        np.zeros(0, INSERT_COUNT) if inserts is None else inserts,
        contigs[np.add.reduceat(reads, first - start) > 0],
        np.add.reduceat(reads, (tiles - start).clip(0)),
        np.zeros(0, ROW) if junctions is None else junctions,
    )


def _per_tile(tiles: Ints, store: Store) -> Ints:
    return np.bincount(tiles, minlength=-(-store.genome.bins // store.genome.tile))


@dataclass(frozen=True)
class WholeScan:
    totals: dict[str, int]
    arrays: Arrays

    def write(self, store: Store, key: str, witnesses: Witnesses | None = None) -> None:
        arrays, contigs = dict(self.arrays), range(len(store.genome.names))
        for name, field in _WITNESSES.items():
            if texts := getattr(witnesses, field, None):
                arrays[name] = np.array([texts.get(contig, "") for contig in contigs], object)
        write_group(store.folder(SCANS, key), {"totals": self.totals}, arrays)


def witnesses_of(scan: Group) -> Witnesses:
    """A count table has none, nor has a scan that was converted from format 1."""
    stored = {field: scan.read(name) for name, field in _WITNESSES.items() if name in scan.layouts}
    return Witnesses(**{field: {i: text for i, text in enumerate(texts) if text} for field, texts in stored.items()})


def whole_scan(store: Store, found: Iterable[Block], outward: Flags | None = None) -> WholeScan:
    genome, outward = store.genome, np.zeros(1, bool) if outward is None else outward
    has_reads, tile_reads = np.zeros(len(genome.names), bool), _per_tile(np.zeros(0, int), store)
    blocks, totals = list[Block](), Counter[str]()

    def inserts_of(start: int, block: Block) -> Records:
        """They are not kept, as with many read groups they outweigh the rest."""
        has_reads[block.contigs] = True
        tile_reads[start // genome.tile :][: len(block.tile_reads)] += block.tile_reads
        totals.update(block.totals)
        blocks.append(replace(block, inserts=block.inserts[:0].copy()))
        return block.inserts

    inserts = insert_histograms(map(inserts_of, (start for start, _ in store.blocks), found), len(outward))
    rows = np.concatenate([block.junctions for block in blocks])
    tiles = tile_of(read_places(rows), genome)
    order = np.argsort(tiles, kind="stable")
    arrays: dict[str, Any] = {name: _track([getattr(block, name) for block in blocks], store) for name in SAMPLE_TRACKS}
    arrays |= {name: shards.encode(name, each[order]) for name, each in columns_of("junction", rows, genome).items()}
    arrays |= {"tile_reads": tile_reads, "tile_junctions": _per_tile(tiles, store), "contig_has_reads": has_reads}
    arrays["insert_pairs"] = shards.encode("insert_pairs", inserts, min(len(inserts), _GROUPS_A_CHUNK))
    return WholeScan(dict(totals), arrays | {"faces_outward": outward})


@dataclass(frozen=True)
class AlleleBlock:
    mismatches: Any  # the bytes of its chunk
    snps: Records


def new_allele_block(store: Store, mismatches: Ints, snps: Records) -> AlleleBlock:
    return AlleleBlock(_chunk("mismatches", mismatches, store), snps)


def write_alleles(store: Store, key: str, snps: Records, blocks: Iterable[AlleleBlock] = ()) -> None:
    """Alleles from a file have no blocks."""
    arrays: dict[str, Any] = snp_columns(snps, store.genome)
    arrays["tile_snps"] = _per_tile(tile_of(snps["at"], store.genome), store)
    if chunks := [block.mismatches for block in blocks]:
        arrays["mismatches"] = _track(chunks, store)
    write_group(store.folder(ALLELES, key), {}, arrays)


@dataclass(frozen=True)
class Waiting:
    """The finished blocks of one group."""

    store: Store
    key: str

    def put(self, block: int, found: Block | AlleleBlock) -> None:
        self.store.put(f"{BLOCKS}/{self.key}/{block}", found)

    def listed(self) -> set[int]:
        return {int(name) for name in (self.store.records / BLOCKS / self.key).names() if name.isdigit()}

    def is_whole(self, block: int) -> bool:
        try:
            return self.store.fields(f"{BLOCKS}/{self.key}/{block}") is not None
        except DamagedStoreError:
            return False

    def fields(self) -> Iterable[dict[str, Any]]:
        names = [f"{BLOCKS}/{self.key}/{block}" for block in range(len(self.store.blocks))]
        return self.store.root.each(self.store.required, names)

    def blocks(self) -> Iterable[Block]:
        return (records.build(Block, fields) for fields in self.fields())

    def allele_blocks(self) -> list[AlleleBlock]:
        return [records.build(AlleleBlock, fields) for fields in self.fields()]

    def remove(self) -> None:
        (self.store.records / BLOCKS / self.key).remove_folder()
