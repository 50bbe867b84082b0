"""Small count tables with known answers."""

import numpy as np
from support import passing

MB = 1_000_000
SIZES = [249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133, 114, 107, 102, 90, 83, 80, 59, 64, 47, 51, 156, 57]
HUMAN = {f"chr{name}": size * MB for name, size in zip([*range(1, 23), "X", "Y"], SIZES, strict=True)}


class Sample:
    """Mean copies per cell in each bin, to be changed and then written as counts."""

    def __init__(self, name, sex="female", lengths=HUMAN, width=50_000, seed=0):
        self.name, self.width, self.rng = name, width, np.random.default_rng([seed, *name.encode()])
        usual = {"chrX": 1 + (sex == "female"), "chrY": int(sex == "male")}
        self.copies = {
            contig: np.full(length // width, float(usual.get(contig, 2))) for contig, length in lengths.items()
        }

    def bins(self, contig, start=0, end=10_000):
        """A view of a stretch, given in Mb."""
        return self.copies[contig][round(start * MB / self.width) : round(end * MB / self.width)]

    def add(self, change, contig, *stretch):
        self.bins(contig, *stretch)[:] += change
        return self

    def write(self, folder, reads=10_000, roughness=0.02):
        path = folder / f"{self.name}.tsv"
        with path.open("w") as file:
            file.write(f"contig\tstart\tend\tgc\t{self.name}\n")
            for contig, copies in self.copies.items():
                mean = copies.clip(0.004) / 2 * reads * np.exp(self.rng.normal(0, roughness, len(copies)))
                file.writelines(
                    f"{contig}\t{i * self.width}\t{(i + 1) * self.width}\t0.41\t{n}\n"
                    for i, n in enumerate(self.rng.poisson(mean))
                )
        return path


def at(results, sample, contig, start, end):
    """The one PASS call that overlaps a stretch, given in Mb, by 90% each way."""
    calls = passing(results, sample)
    shared = calls["end"].clip(upper=end * MB) - calls["start"].clip(lower=start * MB)
    found = calls[
        (calls["contig"] == contig) & (shared > 0.9 * (calls["end"] - calls["start"]).clip(lower=(end - start) * MB))
    ]
    assert len(found) == 1, f"no call of {contig}:{start}-{end} Mb among\n{calls.to_string()}"
    return found.iloc[0]
