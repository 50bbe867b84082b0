"""What `genotype` takes for an interval, and what it says of one that it cannot see."""

import numpy as np
import pysam
import pytest

from cnvscale import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.regions import read_regions

HEADER = """##fileformat=VCFv4.2
##contig=<ID=chr1,length=600000>
##INFO=<ID=END,Number=1,Type=Integer,Description="">
##INFO=<ID=SVLEN,Number=.,Type=Integer,Description="">
##INFO=<ID=SVTYPE,Number=1,Type=String,Description="">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO
"""
LONG = "A" + "CGT" * 100
RECORDS = [  # REF, ALT, INFO, and the bases that it covers
    ("A", LONG, "SVTYPE=INS;SVLEN=300", 0),
    ("A", LONG, "SVLEN=300", 0),
    ("AC", LONG, "SVLEN=299", 0),
    ("A", LONG, "SVTYPE=INS;END=95300;SVLEN=300", 0),
    ("A", "<INS:ME>", "SVLEN=300", 0),
    ("A", "A.", "SVLEN=300", 0),
    ("A", LONG, "SVTYPE=DUP;END=95300;SVLEN=300", 300),
    (LONG, "A", "SVLEN=-300", 300),
    (LONG, f"{LONG}TT,A", "SVLEN=2,-300", 300),
    ("A", "<DEL>", "SVLEN=-10000", 10_000),
    ("A", "<DUP>", "END=99000", 4000),
]


@pytest.mark.parametrize(("name", "mode"), [("x.vcf", "w"), ("x.bcf", "wb"), ("unnamed", "wb0")])
def test_only_records_that_cover_the_reference_are_intervals(clean, tmp_path, name, mode):
    lines = [f"chr1\t95000\tr{i}\t{ref}\t{alt}\t.\t.\t{info}\n" for i, (ref, alt, info, _) in enumerate(RECORDS)]
    (tmp_path / "in.vcf").write_text(HEADER + "".join(lines))
    with (
        pysam.VariantFile(tmp_path / "in.vcf") as source,
        pysam.VariantFile(tmp_path / name, mode, header=source.header) as target,
    ):
        for record in source:
            target.write(record)
    found = clean.results.genotype(tmp_path / name).set_index("name")
    assert (found["end"] - found["start"]).to_dict() == {f"r{i}": row[-1] for i, row in enumerate(RECORDS) if row[-1]}
    if mode == "wb":
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-60])
        with pytest.raises(CnvscaleError, match="the BCF is damaged or cut short"):
            clean.results.genotype(tmp_path / name)


def test_many_regions_do_not_each_go_through_the_contigs():
    class Names(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    names = Names(f"s{i}" for i in range(500))
    genome = Genome(names, np.full(500, 1000), np.zeros(500, int))
    assert len(read_regions([f"s{i}:1-500" for i in range(500)], genome).flat) == 500 and names.passes < 10


def test_a_mostly_masked_interval_has_no_confident_answer(call, clean, tmp_path):
    (tmp_path / "x.bed").write_text("chr2\t150000\t154000\nchr1\t300000\t309000\n")
    results = call(clean.bam, clean.fasta, exclude=tmp_path / "x.bed")
    found = results.genotype(["chr2:149,001-155,000", "chr1:298,001-311,000", "chr1:280,001-330,000"])
    assert (found["quality"][:2] <= 5).all() and found["quality"][2] == 99
