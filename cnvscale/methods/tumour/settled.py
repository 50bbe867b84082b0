"""Calls and allelic states made to agree: a call takes its state's copies, and the state takes the call's ends."""

import numpy as np

from cnvscale.arrays import Flags, Ints, Records, best_of_each
from cnvscale.genome import Genome
from cnvscale.methods.calls import GERMLINE, overlapping, phred, sizes
from cnvscale.methods.tumour.changes import LARGE_BASES

_SAME = 0.7  # reciprocal overlap


def calls_of(states: Records, calls: Records, partial: Flags) -> Ints:
    """For each altered state, the call that it is, or -1. `partial` tells the calls that fit a part of the cells."""
    altered = np.flatnonzero(states["copies"] != states["normal_copies"])
    state, call, bases = overlapping(states[altered], calls)
    shares = bases / np.maximum(sizes(states)[altered[state]], sizes(calls)[call])
    acquired = (calls["origin"] != GERMLINE) & (partial | (sizes(calls) >= LARGE_BASES))
    good = np.flatnonzero((shares >= _SAME) & acquired[call])
    good = good[best_of_each(state[good], -shares[good])]
    own = np.full(len(states), -1)
    own[altered[state[good]]] = call[good]
    return own


def covering(states: Records, calls: Records, own: Ints, genome: Genome) -> Records:
    """States that cover their contigs from end to end, and meet where their calls end."""
    if not len(states):
        return states
    states, called, contig = states.copy(), own >= 0, genome.contig_of(states["start"])
    states["quality"] = np.where(states["odds"] > 0, phred(states["odds"]), np.nan)
    for name in "start", "end", "quality", "origin":
        states[name][called] = calls[name][own[called]]
    follows = contig[1:] == contig[:-1]
    meet = np.where(called[:-1] | ~called[1:], states["end"][:-1], states["start"][1:])
    first, last = (genome.shifts[contig] + bound[contig] for bound in (genome.origins, genome.lengths))
    meet = np.maximum.accumulate(np.where(follows, meet.clip(first[1:], last[1:]), first[1:]))
    states["start"] = np.r_[first[:1], meet]
    states["end"] = np.r_[np.where(follows, meet, last[:-1]), last[-1:]]
    return states
