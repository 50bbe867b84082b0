"""A short round of the fuzzer, in a process of its own, whose kernels check their bounds."""

import sys

from support import ROOT, run


def test_mutated_inputs_are_read_or_refused():
    outcomes = run(sys.executable, ROOT / "tests/fuzz.py", 600).stdout
    for kind in "BAM records", "BAM bases", "VCF", "table":
        assert f"{kind} read" in outcomes and f"{kind} refused" in outcomes
