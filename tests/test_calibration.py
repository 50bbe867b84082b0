"""QUAL is the Phred-scaled chance that a call is wrong."""

import numpy as np
import pytest
from counts import MB, Sample
from scipy.stats import poisson
from support import overlap_share

import cnvscale
from cnvscale.simulate.sample import Event

FALSE_ALARMS = 0.001  # of each comparison, were QUAL exact


@pytest.fixture(scope="module")
def judged(client, tmp_path_factory):
    """Each call's QUAL, and whether it is wrong. The events run from too short to see to plain."""
    folder, events = tmp_path_factory.mktemp("calibration"), []
    sample = Sample("s", lengths={"chr1": 150 * MB, "chr2": 150 * MB}, width=1000)
    for contig, copies in sample.copies.items():
        for start in range(50, len(copies) - 1000, 500):
            end, change = start + sample.rng.integers(2, 20), sample.rng.choice([-1, 1])
            copies[start:end] += change
            events.append(Event(contig, start * 1000, end * 1000, "deletion" if change < 0 else "tandem"))
    results = cnvscale.call(sample.write(folder, reads=40), out=folder / "out", client=client)
    calls = results.calls.query("filter in ['PASS', 'LowQual']")
    return calls["quality"].to_numpy(), np.max([overlap_share(calls, event) for event in events], axis=0) < 0.5


def is_calibrated(quality, wrong, bands):
    claimed, seen = (np.bincount(bands, values) for values in (10 ** (-quality / 10), wrong))
    return bool((np.minimum(poisson.cdf(seen, claimed), poisson.sf(seen - 1, claimed)) > FALSE_ALARMS).all())


@pytest.mark.parametrize("factor", [1, 4, 1 / 4])
def test_calls_are_wrong_as_often_as_qual_says_and_another_scale_would_be_noticed(judged, factor):
    quality, wrong = judged
    assert is_calibrated(factor * quality, wrong, np.digitize(quality, [5, 20])) == (factor == 1)
