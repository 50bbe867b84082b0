"""From split reads and discordant pairs to junctions, and from junctions to the events that they could mean."""

import numpy as np

from cnvscale.arrays import Flags, Ints, Records, covered, run_starts, spread, union
from cnvscale.genome import Genome
from cnvscale.methods.calls import DELETION, DISPERSED, TANDEM, Source, new_calls, spans_of
from cnvscale.methods.events.evidence import LEFT, PAIR, RIGHT, SPLIT, distinct_per_group, read_places
from cnvscale.methods.events.library import Library

JUNCTION = np.dtype(
    [
        ("at", "i8", 2),  # flat positions of the two ends, the lower first
        ("side", "u1", 2),
        ("home", "i4"),  # the contig whose reads show it; a junction between two is seen from each
        ("range", "i4", (2, 2)),  # per end, where it may lie, relative to `at`
        ("splits", "i4"),
        ("pairs", "i4"),
        ("fragments", "i4"),
    ]
)
_POSITION_BITS = 38
# An insertion may repeat or drop a few bases at its site.
_SITE_SLACK = 50
_MAX_PARTNERS = 16  # ends to each side that are tried at one site, which bounds the work in a pile-up
_LEAST_REACH = 100  # split reads of one junction differ by the bases that fit both its ends
_TAIL_INSERTS = 1.4  # times the longest normal insert, up to which a lone pair is the library's tail


def _chains(groups: Ints, positions: Ints, reach: int) -> Ints:
    """Split groups wherever their sorted positions lie more than `reach` apart."""
    keys = groups << _POSITION_BITS | positions
    order = np.argsort(keys)
    chains = np.empty(len(keys), np.int64)
    chains[order] = np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) > reach)
    return chains


def _reach(limits: Ints, read_length: float) -> int:
    """How far from a junction the inner end of a pair across it can lie."""
    return int(max(limits[:, 0].max() - 1.5 * read_length, _LEAST_REACH))


def cluster(rows: Records, genome: Genome, limits: Ints, read_length: float) -> Records:
    """`limits` holds the longest normal insert and the median one of each read group."""
    keep = (rows["kind"] == SPLIT) | ((rows["kind"] == PAIR) & (rows["size"] > limits[rows["group"], 0]))
    rows = rows[keep]
    if not len(rows):
        return np.zeros(0, JUNCTION)
    swap = rows["there"] < rows["here"]
    at = np.where(swap, [rows["there"], rows["here"]], [rows["here"], rows["there"]]).clip(0)
    side = np.where(swap, [rows["other_side"], rows["side"]], [rows["side"], rows["other_side"]])
    reach, home = _reach(limits, read_length), genome.contig_of(read_places(rows))
    group = 4 * home + 2 * side[0] + side[1]
    for end in 0, 1, 0:
        group = _chains(group, at[end], reach)

    # Within each junction: split reads first, in order of position.
    is_pair = rows["kind"] == PAIR
    order = np.lexsort((at[1], (2 * group + is_pair) << _POSITION_BITS | at[0]))
    rows, at, side, group, is_pair = rows[order], at[:, order], side[:, order], group[order], is_pair[order]
    heads = run_starts(group)
    found = np.zeros(len(heads), JUNCTION)
    found["side"], found["home"] = side[:, heads].T, home[order][heads]
    for name, among in ("splits", ~is_pair), ("pairs", is_pair), ("fragments", slice(None)):
        found[name] = distinct_per_group(group[among], rows["fragment"][among], len(heads))

    # Pairs bound each end from the side on which they lie; what their inserts leave over lies beyond.
    inward = np.where(side == LEFT, 1, -1)
    bounds = np.maximum.reduceat(at * inward, heads, axis=1)
    unread = limits[rows["group"], 1] - 2 * read_length - (bounds[:, group] - at * inward).sum(axis=0)
    count = np.diff(np.r_[heads, len(rows)])
    beyond = (np.add.reduceat(unread, heads) / count / 2).clip(0).astype(np.int64)
    furthest = np.maximum(reach / np.sqrt(count), 2 * beyond) - beyond
    inward = inward[:, heads].T
    found["at"] = (bounds.T + beyond[:, None]) * inward
    # A read may run past the break, by as much as an aligner leaves unclipped or a mate's clip hides.
    found["range"] = np.sort(inward[..., None] * np.column_stack([-beyond - read_length / 2, furthest])[:, None])

    split = np.flatnonzero(found["splits"])
    middle = heads[split] + (np.add.reduceat(~is_pair, heads, dtype=np.int64)[split] - 1) // 2
    found["at"][split] = at[:, middle].T
    found["range"][split] = 0
    found["range"][split, :, 1] = rows["size"][middle, None]
    tail = (count == 1) & is_pair[heads] & (rows["size"][heads] < _TAIL_INSERTS * limits[rows["group"][heads], 0])
    junctions: Records = found[~tail]
    return junctions


def _as_calls(starts: Ints, ends: Ints, start_ranges: Ints, end_ranges: Ints, parts: list[Records]) -> Records:
    calls = new_calls(starts, ends)
    calls["start_range"], calls["end_range"] = start_ranges, end_ranges
    for name in "splits", "pairs", "fragments":
        calls[name] = sum(part[name] for part in parts)
    calls["precise"] = np.all([part["splits"] > 0 for part in parts], axis=0)
    calls["sources"] = (calls["splits"] > 0) * Source.SPLITS.value | (calls["pairs"] > 0) * Source.PAIRS.value
    return calls


def _at_home(starts: Ints, ends: Ints, home: Ints, genome: Genome, min_size: int) -> Flags:
    first, last = (genome.offsets[contig] * genome.bin_size for contig in (home, home + 1))
    return (starts >= first) & (ends <= last) & (ends - starts >= min_size)


def simple_events(junctions: Records, genome: Genome, min_size: int) -> Records:
    """Deletions and tandem duplications."""
    facing = junctions["side"][:, 0] != junctions["side"][:, 1]
    starts, ends = junctions["at"].T
    junctions = junctions[facing & _at_home(starts, ends, junctions["home"], genome, min_size)]
    at, ranges = junctions["at"], junctions["range"]
    calls = _as_calls(at[:, 0], at[:, 1], ranges[:, 0], ranges[:, 1], [junctions])
    calls["kind"] = np.where(junctions["side"][:, 0] == LEFT, DELETION, TANDEM)
    return calls


def dispersed_events(junctions: Records, genome: Genome, reach: int, min_size: int) -> Records:
    """Two junctions that meet at one site from its two sides, and whose other ends bound a stretch."""
    # Ends are numbered 2 * junction + 0 or 1, so that `end ^ 1` is the other end.
    at, side, ranges = junctions["at"].ravel(), junctions["side"].ravel(), junctions["range"].reshape(-1, 2)
    before, after = np.flatnonzero(side == LEFT), np.flatnonzero(side == RIGHT)
    home = junctions["home"].repeat(2).astype(np.int64)
    keys = (home << _POSITION_BITS) + at
    after = after[np.argsort(keys[after], kind="stable")]
    before = before[np.argsort(keys[before], kind="stable")]
    first = np.searchsorted(keys[after], keys[before] + ranges[before, 0] - reach - _SITE_SLACK)
    last = np.searchsorted(keys[after], keys[before] + ranges[before, 1] + reach + _SITE_SLACK, side="right")
    nearest = np.searchsorted(keys[after], keys[before])
    owner, index = spread(np.maximum(first, nearest - _MAX_PARTNERS), np.minimum(last, nearest + _MAX_PARTNERS))
    before, after = before[owner], after[index]
    opposed = side[before ^ 1] != side[after ^ 1]
    before, after = before[opposed], after[opposed]
    inverted = side[before ^ 1] == LEFT
    start, end = np.where(inverted, after, before) ^ 1, np.where(inverted, before, after) ^ 1
    apart = at[after] - at[before]
    meet = (apart + ranges[after, 0] - ranges[before, 1] <= _SITE_SLACK) & (
        apart + ranges[after, 1] - ranges[before, 0] >= -_SITE_SLACK
    )
    outside = (at[before] < at[start]) | (at[before] > at[end])
    good = meet & outside & (before ^ 1 != after) & _at_home(at[start], at[end], home[start], genome, min_size)
    good &= home[before] == home[after]
    before, after, start, end = before[good], after[good], start[good], end[good]
    parts = [junctions[before // 2], junctions[after // 2]]
    calls = _as_calls(at[start], at[end], ranges[start], ranges[end], parts)
    calls["kind"], calls["inverted"] = DISPERSED, inverted[good]
    calls["site"] = np.where((parts[0]["splits"] == 0) & (parts[1]["splits"] > 0), at[after], at[before])
    return calls


def events(junctions: Records, genome: Genome, limits: Ints, min_size: int) -> Records:
    dispersed = dispersed_events(junctions, genome, _reach(limits, 0), min_size)
    return np.concatenate([simple_events(junctions, genome, min_size), dispersed])


def events_at(sites: Records, rows: Records, genome: Genome, library: Library) -> Records:
    """The events that the reads near the ends of some sites propose."""
    ends, reach = spans_of(sites).ravel(), _reach(library.limits, 0)
    near = union(np.column_stack([ends - reach, ends + reach]))
    rows = rows[covered(near, rows["here"], rows["here"] + 1) + covered(near, rows["there"], rows["there"] + 1) > 0]
    return events(cluster(rows, genome, library.limits, library.read_length), genome, library.limits, 1)
