"""Count tables and allele depths of a tumour and its normal, from a karyotype."""

from types import SimpleNamespace

import numpy as np
import pysam
from counts import HUMAN, Sample

from cnvscale.simulate.people import Population
from cnvscale.simulate.tissue import Stretch, dosage

READ_LENGTH, ERROR_RATE = 150, 0.001


def write_pair(
    folder,
    karyotype=(),
    purity=1.0,
    *,
    coverage=60,
    normal_coverage=30,
    seed=0,
    lengths=HUMAN,
    sex="female",
    width=50_000,
    density=0.02,
    roughness=0.02,
    contamination=0.0,
    other_normal=False,
    homozygous=(),
    tumour_only=False,
):
    """Gives the paths `tumour`, `normal` and `vcf`, the true `ploidy` of the autosomes, and the `person`.

    A row of `karyotype` is contig, start and end in bp, major, minor and, for a subclone, its share of all cells. Later
    rows lie over earlier ones, and the rest is normal. `density` is the share of a human's SNPs that is drawn, and
    `contamination` that of the tumour's reads which are a stranger's. The VCF has the sites at which the patient or the
    normal differs from the reference.
    """
    folder.mkdir(parents=True, exist_ok=True)
    population = Population(lengths, seed, density)
    patient, stranger = population.person(0, homozygous), population.person(1)
    stretches = [Stretch(*row[:3], tuple(row[3:5]), *row[5:]) for row in karyotype]
    tissues = {"tumour": (patient, stretches, coverage, contamination)}
    if not tumour_only:
        tissues["normal"] = population.person(2) if other_normal else patient, [], normal_coverage, 0

    made, depths = SimpleNamespace(normal=None, person=patient), {}
    for name, (person, changes, depth, foreign) in tissues.items():
        sample = Sample(name, sex, lengths, width, seed)
        parents = {c: np.arange(2)[:, None] < copies[0] for c, copies in sample.copies.items()}
        middles = {c: np.arange(len(copies)) * width + width // 2 for c, copies in sample.copies.items()}
        own = {c: (parents[c] * in_all_cells(changes, c, middles[c], purity)).sum(axis=0) for c in lengths}
        scale = (1 - foreign) * sum(map(np.sum, sample.copies.values())) / sum(map(np.sum, own.values()))
        sample.copies = {c: scale * own[c] + foreign * usual for c, usual in sample.copies.items()}
        setattr(made, name, sample.write(folder, depth * width / READ_LENGTH, roughness))
        for contig, sites in population.sites.items():
            mine = scale * parents[contig] * in_all_cells(changes, contig, sites.positions, purity)
            weights = np.r_[mine, np.broadcast_to(foreign * parents[contig], mine.shape)]
            alleles = np.r_[person.alleles[contig], stranger.alleles[contig]]
            chances = np.where(alleles, 1 - ERROR_RATE, ERROR_RATE / 3)
            means = np.array([(weights * (1 - chances)).sum(axis=0), (weights * chances).sum(axis=0)])
            depths[name, contig] = sample.rng.poisson(means * depth / 2)

    listed = {
        c: np.any([(person.alleles[c] & parents[c]).any(axis=0) for person, *_ in tissues.values()], axis=0)
        for c in lengths
    }
    made.vcf = write_vcf(folder / "snps.vcf", lengths, population, listed, list(tissues), depths)
    autosomes = [c for c in lengths if c not in ("chrX", "chrY")]
    in_tumour_cells = [sum(dosage(stretches, c, middles[c], parent, purity) for parent in (0, 1)) for c in autosomes]
    made.ploidy = float(np.concatenate(in_tumour_cells).mean())
    return made


def in_all_cells(stretches, contig, positions, purity):
    """Mean copies, by parent and position."""
    return np.array([1 - purity + purity * dosage(stretches, contig, positions, parent, purity) for parent in (0, 1)])


def write_vcf(path, lengths, population, listed, names, depths):
    with path.open("w") as file:
        file.write('##fileformat=VCFv4.2\n##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Allele depths">\n')
        file.writelines(f"##contig=<ID={contig},length={length}>\n" for contig, length in lengths.items())
        file.write("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names]) + "\n")
        for contig, sites in population.sites.items():
            line = contig + "\t{}\t.\tA\tG\t.\tPASS\t.\tAD" + "\t{},{}" * len(names) + "\n"
            rows = np.vstack([sites.positions + 1, *(depths[name, contig] for name in names)]).T[listed[contig]]
            file.writelines(line.format(*row) for row in rows.tolist())
    pysam.tabix_index(str(path), preset="vcf", force=True)
    return path.with_suffix(".vcf.gz")
