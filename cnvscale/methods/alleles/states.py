"""Segments with the copies of each parent's chromosome, and the depth and imbalance that those give."""

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, run_lengths
from cnvscale.methods.alleles.paths import Blocks
from cnvscale.methods.calls import DELETION, GAIN, new_calls

ALLELIC = np.dtype(
    [
        ("start", "i8"),  # flat
        ("end", "i8"),
        ("normal_copies", "u1"),
        ("copies", "i4"),  # in the altered cells
        ("minor", "i4"),
        ("fraction", "f4"),  # of all cells
        ("imbalance", "f4"),  # over all cells
        ("odds", "f4"),  # in nats, against the normal state
        ("quality", "f4"),  # of its call; NaN if it has none
        ("origin", "u1"),
    ]
)
NO_STATES: Records = np.zeros(0, ALLELIC)


def mixed(one: Floats, other: Floats, cells: Floats | float, normal: Floats | Ints | int) -> tuple[Floats, Floats]:
    """The depth ratio and the imbalance, where a share of the cells has these copies of the two parents."""
    total = cells * (one + other) + (1 - cells) * normal
    return total / normal, np.abs(cells * (one - other)) / np.maximum(2 * total, 1e-6)


def as_calls(states: Records) -> Records:
    calls = new_calls(states["start"], states["end"])
    calls["kind"] = np.where(states["copies"] < states["normal_copies"], DELETION, GAIN)
    return calls


def new_states(blocks: Blocks, heads: Ints) -> Records:
    states, size = np.zeros(len(heads), ALLELIC), blocks.noise.bin_size
    last = heads + run_lengths(heads, len(blocks.starts)) - 1
    states["start"], states["end"] = blocks.starts[heads] * size, blocks.stops[last] * size
    states["normal_copies"], states["quality"] = blocks.normal[heads], np.nan
    return states
