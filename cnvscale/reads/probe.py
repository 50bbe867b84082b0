"""Read a few places of a file before the scan, to learn its insert sizes and to refuse it early."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Records
from cnvscale.errors import CnvscaleError
from cnvscale.genome import BIN_SIZE
from cnvscale.methods.events import evidence
from cnvscale.methods.normalise.coverage import PATCHY, is_patchy
from cnvscale.reads import walker
from cnvscale.reads.alignments import Alignments
from cnvscale.reads.index import CONTIG_END, Index
from cnvscale.reads.scan import Scan
from cnvscale.reads.walker import Rules

_PLACES = 6
_BINS = 100_000
_MOSTLY_INWARD, _FEW_PAIRS = 0.9, 0.25  # shares of the pairs


class _Look(NamedTuple):
    totals: dict[str, int]
    is_patchy: bool
    inserts: Records


def _look(alignments: Alignments, index: Index, rules: Rules, mark: int) -> _Look:
    key, first = int(index.stop_keys[mark]), int(index.stop_offsets[mark])
    shift, length, _ = rules.contigs[key >> 32]
    start = max(shift + min(key & CONTIG_END, length - 1), 0) // BIN_SIZE
    scan = Scan(alignments, rules, start, start + _BINS)
    if alignments.cram_header:
        later = index.stop_offsets[index.stop_offsets > first]
        scan.read(first, int(later[0]) if len(later) else first)
    else:
        size = min(max(alignments.size // 500, 1 << 17), 1 << 19)
        scan.read(first, min(first + (size << 16), int(index.stop_offsets[-1])), whole=False)
    return _Look(scan.totals, is_patchy(np.trim_zeros(scan.tally.counts[0]), BIN_SIZE), scan.inserts)


def _check_end(alignments: Alignments, index: Index, rules: Rules) -> None:
    """After the last read that the index knows, only unplaced reads may follow."""
    if alignments.cram_header:
        return
    scan, last = Scan(alignments, rules, 0, 0), int(index.stop_offsets[-1])
    scan.read(last, min((last >> 16) + (1 << 17), alignments.size) << 16, whole=False)
    if scan.tally.state[walker.LAST_KEY]:
        raise alignments.damaged("reads follow the last one that the index lists")


def probe(alignments: Alignments, index: Index, rules: Rules, *, whole_genome: bool) -> Rules:
    """The rules, with each read group's insert sizes filled in."""
    offsets = index.stop_offsets[:-1]
    # A CRAM's smallest readable unit is a container, so small files get fewer looks.
    places = min(_PLACES, len(np.unique(offsets)) // 25 + 1) if alignments.cram_header else _PLACES
    wanted = offsets[0] + (index.stop_offsets[-1] - offsets[0]) // places * np.arange(places)
    wanted += (index.stop_offsets[-1] - offsets[0]) // (2 * places)
    chosen = np.unique(offsets[np.searchsorted(offsets, wanted, side="right") - 1])
    marks = np.searchsorted(offsets, chosen, side="right") - 1
    with ThreadPoolExecutor(_PLACES + 1 if alignments.file.remote else 1) as pool:
        end = pool.submit(_check_end, alignments, index, rules)
        looks = list(pool.map(lambda mark: _look(alignments, index, rules, mark), marks))
        end.result()

    totals = {name: sum(look.totals[name] for look in looks) for name in looks[0].totals}
    check_read_kind(str(alignments.file), totals)
    if whole_genome and len(looks) == _PLACES and sum(look.is_patchy for look in looks) >= _PLACES - 1:
        raise CnvscaleError(f"{alignments.file}: {PATCHY}")
    groups = len(rules.limits)
    inserts = evidence.insert_histograms((look.inserts for look in looks), groups)
    # Where pairs are missing from the tally, some read groups may face outward, as mate pairs do.
    if inserts.sum() < _MOSTLY_INWARD * totals["paired"] / 2:
        turned = rules._replace(outward=~rules.outward, any_outward=True)
        others = evidence.insert_histograms((_look(alignments, index, turned, mark).inserts for mark in marks), groups)
        outward = others.sum(axis=1) > inserts.sum(axis=1)
        inserts, rules = (
            np.where(outward[:, None], others, inserts),
            rules._replace(outward=outward, any_outward=bool(outward.any())),
        )
    if inserts.sum() < _FEW_PAIRS * totals["paired"] / 2:
        return rules
    # The scan keeps more pairs than it must, so that the limit can be set later, from all the reads.
    longest, median = evidence.insert_limits(inserts, rules.outward).T
    limits = (2 * longest + median) // 3
    return rules._replace(limits=limits, shortest_limit=int(limits[limits > 0].min(initial=1 << 31)), insert_mask=3)


def check_read_kind(label: str, totals: dict[str, int]) -> None:
    if totals["long"] > 0.2 * totals["reads"]:
        raise CnvscaleError(
            f"{label}: these are long reads (over {walker.LONG_READ} bp), and the model is for short ones; "
            "use a long-read caller"
        )
    if totals["spliced"] > 0.02 * totals["reads"]:
        raise CnvscaleError(f"{label}: the reads are spliced, as RNA's are; give whole-genome DNA reads")
