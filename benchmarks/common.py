"""What the benchmarks share: their data, built once, and ways to time and to print."""

import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
YARDSTICK = HERE / "yardstick"
sys.path += [str(YARDSTICK), str(HERE.parent / "tests")]
COMMAND = [sys.executable, "-m", "cnvscale"]
PEOPLE = "binned/1kg-chr1p/depth.tsv.gz"


class Absent(Exception):
    """A public data set is not there, so what needs it is skipped."""


@dataclass(frozen=True)
class Data:
    """The folder that holds the suites, and the chromosome and the public data sets that they are made from."""

    root: Path
    source: Path
    public: Path | None
    seed: int
    repeats: int

    def _built(self, folder, last_file, *command):
        if not (folder / last_file).exists():
            print(f"building {folder}", file=sys.stderr)
            subprocess.run(list(map(str, command)), check=True)
        return folder

    def public_file(self, name):
        if self.public is None or not (self.public / name).exists():
            raise Absent(f"needs {name} in the folder given as --public")
        return self.public / name

    def suite(self, name, seed=None):
        seed = seed or self.seed
        folder = self.root / f"s{seed}" / name
        last = {"low": "06x", "purity": "40x_p80", "germline": "05x", "cohort": "p19"}.get(name, name)
        maker = YARDSTICK / "make.py" if last != name else HERE / "make_more.py"
        return self._built(
            folder, f"{last}.truth.tsv", sys.executable, maker, name, self.source, folder, "--seed", seed
        )

    def planted(self):
        folder, table = self.root / f"s{self.seed}/planted", self.public_file(PEOPLE)
        return self._built(
            folder, "depth.tsv.gz", sys.executable, YARDSTICK / "plant.py", table, folder, "--seed", self.seed
        )

    def person(self):
        folder, variants = self.root / f"s{self.seed}/person", self.public_file("variants/chr20/composite.vcf.gz")
        command = [sys.executable, YARDSTICK / "people.py", "person", self.source, variants, folder]
        return self._built(folder, "30x.truth.tsv", *command, "--seed", self.seed)

    def alleles(self):
        folder, variants = self.root / f"s{self.seed}/alleles", self.public_file("variants/chr20/composite.vcf.gz")
        command = [sys.executable, YARDSTICK / "people.py", "alleles", self.source, variants, folder]
        self._built(folder, "mosaic.truth.tsv", *command, "--seed", self.seed)
        return self._built(folder, "with_reference.bam.bai", sys.executable, HERE / "make_mixed.py", folder, variants)

    def tumours(self):
        folder, karyotypes = (
            self.root / f"s{self.seed}/tumours",
            self.public_file("tumours/ascat-breast/karyotypes.tsv.gz"),
        )
        command = [sys.executable, YARDSTICK / "tumours.py", karyotypes, folder, "--seed", self.seed]
        return self._built(folder, "p65/truth.tsv", *command)

    def filtered(self):
        """`germline/30x` without its reads under MAPQ 20."""
        folder = self.suite("germline")
        options = ["-q20", "--write-index", "-o", f"{folder}/q20.bam##idx##{folder}/q20.bam.bai"]
        return self._built(folder, "q20.bam.bai", "samtools", "view", *options, folder / "30x.bam") / "q20.bam"

    def tiled(self, sample, copies):
        folder = self.root / f"tiled-{sample}-{copies}"
        return self._built(
            folder, "tiled.bam.bai", YARDSTICK / "tile.sh", self.suite("germline", 1), sample, copies, folder
        )

    def cram(self):
        folder = self.tiled("30x", 10)
        options = ["-@2", "-C", "--write-index", "-T", folder / "ref.fa", "-o", folder / "tiled.cram"]
        return self._built(folder, "tiled.cram.crai", "samtools", "view", *options, folder / "tiled.bam") / "tiled.cram"

    def scaffolds(self):
        folder = self.root / "scaffolds"
        return self._built(
            folder, "tiled.bam.bai", sys.executable, HERE / "make_scaffolds.py", self.tiled("05x", 10), folder
        )

    def fresh(self, name):
        out = self.root / "results" / name
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        return out


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: float


def measure(*command, env=None):
    """Through GNU time, since a direct child would inherit this process's peak memory."""
    timed = ["time", "-f", "%e %U %S %M", *map(str, command)]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
    wall, user, system, kilobytes = map(float, done.stderr.split()[-4:])
    return Usage(wall, user + system, kilobytes / 1024)


def side_by_side(jobs, repeats):
    """The median use of each job, the jobs taking turns. A job is a function that gives a `Usage`."""
    runs = [{name: job() for name, job in jobs.items()} for _ in range(repeats)]
    fields = "wall", "cpu", "megabytes"
    return {name: Usage(*(statistics.median(getattr(run[name], f) for run in runs) for f in fields)) for name in jobs}


def cache(*paths):
    subprocess.run(["cat", *paths], stdout=subprocess.DEVNULL, check=True)


def print_table(title, header, rows):
    def text(value):
        return (
            "" if value is None else f"{value:.3f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
        )

    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(text, row)) + " |", flush=True)
