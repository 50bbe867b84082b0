"""References as they come: repeat-masked, and with viruses, patches and scaffolds beside the chromosomes."""

import pytest
from counts import MB, Sample, at
from support import EVENTS, assert_calls, passing, repeat_masked

from cnvscale.simulate.sample import write_fasta

EXTRAS = ["KSHV", "HPV16", "NW_003315947.1", "CHR_HSCHR6_MHC_COX_CTG1", "CHR_HG1_PATCH", "GL456210.1", "JH584299.1"]


def test_a_repeat_masked_fasta_loses_no_more_than_is_masked(call, clean, tmp_path):
    write_fasta(repeat_masked(clean.genome, 0.4), tmp_path / "masked.fa")
    results = call(clean.bam, tmp_path / "masked.fa")
    assert_calls(results, EVENTS)
    assert results.genotype("chr1")["usable_share"][0] == pytest.approx(0.6, abs=0.03)
    assert "repeat-masked" in results.measures[0]["note"] and "masked" not in clean.results.measures[0]["note"]


@pytest.mark.parametrize(
    ("chromosome", "extras"),
    [
        ("chr{}", dict.fromkeys(EXTRAS, 0.3) | {"some_vector": 0.1, "scaffold_77": 0.1}),
        ("NC_00000{}.11", {"NW_003315947.1": 0.3, "NT_187361.1": 0.3, "KSHV": 0.1}),
        ("GRCh38#0#chr{}", {"GRCh38#0#chrM": 0.1, "GRCh38#0#chrUn_KI270302v1": 0.3, "GRCh38#0#chrEBV": 0.3}),
    ],
)
def test_viruses_patches_and_scaffolds_have_no_gains(call, tmp_path, chromosome, extras):
    lengths = {chromosome.format(i): 2 * MB for i in range(1, 5)} | {n: int(mb * MB) for n, mb in extras.items()}
    sample = Sample("s", lengths=lengths, width=2000).add(1, chromosome.format(2), 1, 1.2)
    for name in extras:
        sample.add(2, name)
    results = call(sample.write(tmp_path, reads=400))
    assert passing(results)["contig"].tolist() == [chromosome.format(2)]
    assert results.measures[0]["skipped_contigs"] == len(extras)


@pytest.mark.parametrize("first", ["NW_000000001.1", "NC_000001.1"])
def test_a_genome_of_scaffolds_is_called(call, tmp_path, first):
    lengths = {first: 3 * MB} | {f"NW_00000001{i}.1": MB for i in range(6)} | {"NW_000000020.1": MB // 5}
    sample = Sample("s", lengths=lengths, width=2000).add(1, "NW_000000020.1", 0.05, 0.15)
    results = call(sample.write(tmp_path, reads=400))
    assert at(results, "s", "NW_000000020.1", 0.05, 0.15)["copy_number"] == 3
    assert results.measures[0]["skipped_contigs"] == 0
