"""From split reads and discordant pairs to junctions, and from junctions to the events that they could mean."""

import numpy as np

from cnvscale.arrays import Array, run_starts, spread
from cnvscale.methods.calls import DELETION, DISPERSED, TANDEM, Source, new_calls
from cnvscale.methods.evidence import LEFT, PAIR, RIGHT, SPLIT, distinct_per_group

JUNCTION = np.dtype(
    [
        ("at", "i8", 2),  # flat positions of the two ends, the lower first
        ("side", "u1", 2),
        ("range", "i4", (2, 2)),  # per end, where it may lie, relative to `at`
        ("splits", "i4"),
        ("pairs", "i4"),
        ("fragments", "i4"),
    ]
)
_POSITION_BITS = 38
# An insertion may repeat or drop a few bases at its site.
_SITE_SLACK = 50
_MAX_PARTNERS = 16


def _chains(groups: Array, positions: Array, reach: int) -> Array:
    """Split groups wherever their sorted positions lie more than `reach` apart."""
    keys = groups << _POSITION_BITS | positions
    order = np.argsort(keys)
    chains = np.empty(len(keys), np.int64)
    chains[order] = np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) > reach)
    return chains


def cluster(rows: Array, limits: Array, read_length: float) -> Array:
    """`limits` holds the longest normal insert and the median one of each read group."""
    keep = (rows["kind"] == SPLIT) | ((rows["kind"] == PAIR) & (rows["size"] > limits[rows["group"], 0]))
    rows = rows[keep]
    if not len(rows):
        return np.zeros(0, JUNCTION)
    swap = rows["there"] < rows["here"]
    at = np.where(swap, [rows["there"], rows["here"]], [rows["here"], rows["there"]]).clip(0)
    side = np.where(swap, [rows["other_side"], rows["side"]], [rows["side"], rows["other_side"]])
    reach = int(max(limits[:, 0].max() - 1.5 * read_length, 100))
    group = (2 * side[0] + side[1]).astype(np.int64)
    for end in 0, 1, 0:
        group = _chains(group, at[end], reach)

    # Within each junction: split reads first, in order of position.
    is_pair = rows["kind"] == PAIR
    order = np.lexsort((at[1], (2 * group + is_pair) << _POSITION_BITS | at[0]))
    rows, at, side, group, is_pair = rows[order], at[:, order], side[:, order], group[order], is_pair[order]
    heads = run_starts(group)
    found = np.zeros(len(heads), JUNCTION)
    found["side"] = side[:, heads].T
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
    # One pair that is only somewhat too long is the tail of the library, not a junction.
    tail = (count == 1) & is_pair[heads] & (rows["size"][heads] < 1.4 * limits[rows["group"][heads], 0])
    return found[~tail]


def _as_calls(starts: Array, ends: Array, start_ranges: Array, end_ranges: Array, parts: list[Array]) -> Array:
    calls = new_calls(starts, ends)
    calls["start_range"], calls["end_range"] = start_ranges, end_ranges
    for name in "splits", "pairs", "fragments":
        calls[name] = sum(part[name] for part in parts)
    calls["precise"] = np.all([part["splits"] > 0 for part in parts], axis=0)
    calls["sources"] = (calls["splits"] > 0) * Source.SPLITS.value | (calls["pairs"] > 0) * Source.PAIRS.value
    return calls


def _within_a_contig(starts: Array, ends: Array, edges: Array, min_size: int) -> Array:
    contig = np.searchsorted(edges, starts, side="right").clip(1, len(edges) - 1)
    return (starts >= edges[0]) & (ends <= edges[contig]) & (ends - starts >= min_size)


def simple_events(junctions: Array, edges: Array, min_size: int) -> Array:
    """Deletions and tandem duplications within the contigs that the flat edges bound."""
    facing = junctions["side"][:, 0] != junctions["side"][:, 1]
    junctions = junctions[facing & _within_a_contig(junctions["at"][:, 0], junctions["at"][:, 1], edges, min_size)]
    at, ranges = junctions["at"], junctions["range"]
    calls = _as_calls(at[:, 0], at[:, 1], ranges[:, 0], ranges[:, 1], [junctions])
    calls["kind"] = np.where(junctions["side"][:, 0] == LEFT, DELETION, TANDEM)
    return calls


def dispersed_events(junctions: Array, edges: Array, min_size: int) -> Array:
    """Two junctions that meet at one site from its two sides, and whose other ends bound a stretch."""
    # Ends are numbered 2 * junction + 0 or 1, so that `end ^ 1` is the other end.
    at, side, ranges = junctions["at"].ravel(), junctions["side"].ravel(), junctions["range"].reshape(-1, 2)
    before, after = np.flatnonzero(side == LEFT), np.flatnonzero(side == RIGHT)
    after = after[np.argsort(at[after], kind="stable")]
    before = before[np.argsort(at[before], kind="stable")]
    reach = _SITE_SLACK + np.abs(ranges).max(initial=0)
    first = np.searchsorted(at[after], at[before] + ranges[before, 0] - reach)
    last = np.searchsorted(at[after], at[before] + ranges[before, 1] + reach, side="right")
    nearest = np.searchsorted(at[after], at[before])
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
    good = meet & outside & (before ^ 1 != after) & _within_a_contig(at[start], at[end], edges, min_size)
    before, after, start, end = before[good], after[good], start[good], end[good]
    parts = [junctions[before // 2], junctions[after // 2]]
    calls = _as_calls(at[start], at[end], ranges[start], ranges[end], parts)
    calls["kind"], calls["inverted"] = DISPERSED, inverted[good]
    calls["site"] = np.where((parts[0]["splits"] == 0) & (parts[1]["splits"] > 0), at[after], at[before])
    return calls


def events(junctions: Array, edges: Array, min_size: int) -> Array:
    return np.concatenate([simple_events(junctions, edges, min_size), dispersed_events(junctions, edges, min_size)])
