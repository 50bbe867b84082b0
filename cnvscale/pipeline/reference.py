"""The reference's part of a run: checking it against the reads."""

import threading
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cnvscale.arrays import Flags, Ints, covered
from cnvscale.config import Settings
from cnvscale.contigs import Roles, left_out
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.inputs.regions import reach_from_start
from cnvscale.methods.witnesses import Witnesses, agree, parsed
from cnvscale.pipeline.job import Job, digest
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.fasta import Fasta
from cnvscale.store.opening import Opened

Excluded = Mapping[str, int]  # by a contig's name: how far --exclude covers it from its start
_CURE = "use the reference that the reads were aligned to"
_CHECKSUM_TASKS = 32  # enough for each human chromosome to have its own


def wholly_excluded(genome: Genome, bins: Ints) -> Flags:
    whole: Flags = covered(bins, genome.offsets[:-1], genome.offsets[1:]) == np.diff(genome.offsets)
    return whole


def excluded_contigs(job: Job, base: Opened | None) -> Excluded:
    if not base or "exclude" not in job.kept:
        return reach_from_start(job.exclude)
    genome = base.store.genome
    whole = np.flatnonzero(wholly_excluded(genome, base.state.options.excluded))
    return reach_from_start(genome.names[contig] for contig in whole)


def check_regions(regions: Ints, genome: Genome, roles: Roles) -> None:
    """Regions on contigs that are never called would give no calls, as if there were none."""
    asked = covered(regions, genome.offsets[:-1] * genome.bin_size, genome.offsets[1:] * genome.bin_size) > 0
    if len(skipped := np.flatnonzero(asked & roles.skipped)):
        name, more = genome.names[skipped[0]], f" (and {len(skipped) - 1} more)" * (len(skipped) > 1)
        cure = f"to call it, give --autosomes {name} and leave it out of --skip-contigs"
        text = f"--region: {name}{more} is never called; {cure}"
        if len(skipped) == asked.sum():
            raise CnvscaleError(text)
        log.warning("%s", text)


def check_contigs(
    label: object,
    names: Sequence[str],
    lengths: Ints,
    needed: Ints,
    other: Fasta | Genome,
    settings: Settings,
    excluded: Excluded | None = None,
) -> None:
    """Shared contigs must agree in length, and the needed ones must be there, unless they are not called."""
    found = match_names(names, other.names)
    unequal, missing = np.flatnonzero((found >= 0) & (other.lengths[found] != lengths)), needed[found[needed] < 0]
    if not len(unequal) and not len(missing):
        return
    other_label = other.file if isinstance(other, Fasta) else "the other samples' header"
    reach = np.array([*(excluded or {}).values(), 0])[match_names(names, list(excluded or {}))]
    # hg19 and GRCh37 differ in their mitochondrion alone.
    called = ~(left_out(names, lengths, settings) | (reach >= lengths)) | (len(names) == 1)
    for i in unequal[called[unequal]]:
        raise CnvscaleError(
            f"{label}: {names[i]} has {lengths[i]:,} bp, but {other.lengths[found[i]]:,} in {other_label}, "
            f"so the genome builds differ; {_CURE}"
        )
    if len(missing) and len(missing) == len(needed):
        raise CnvscaleError(f"{label}: has data on {names[missing[0]]}, which {other_label} lacks; {_CURE}")
    for i in missing[called[missing]]:
        raise CnvscaleError(f"{label}: has data on {names[i]}, which {other_label} lacks; {_CURE}, or --exclude it")


def contigs_in(fasta: Fasta, genome: Genome) -> Ints:
    """For each contig of the genome, that of the FASTA, or -1."""
    found = match_names(genome.names, fasta.names)
    return np.where((found >= 0) & (fasta.lengths[found] >= genome.lengths), found, -1)


def fingerprint_of(fasta: Fasta | None) -> str:
    return digest(fasta and (str(fasta.file), fasta.stamp, fasta.layout.tobytes()))


def _checksums(fasta: Fasta, contigs: list[int]) -> list[str | None]:
    return [fasta.checksum(contig, unless_masked=True) for contig in contigs]


def _verdicts(fasta: Fasta, stretches: dict[int, str]) -> list[bool | None]:
    """They are by the FASTA's contigs."""
    own = {contig: parsed(text) for contig, text in stretches.items()}
    places = np.array([(contig, s.start, s.end) for contig, each in own.items() for s in each], np.int64)
    bases = fasta.sequences(*places.reshape(-1, 3).T)
    return [agree([(stretch, next(bases)) for stretch in each]) for each in own.values()]


class FastaCheck:
    """Compares a FASTA's bases with the witnesses of samples. Each contig's M5 is worked out once at most.

    That of a contig with an N is not, as masking would explain any difference. There the stretches decide.
    """

    def __init__(self, runner: Runner, fasta: Fasta, genome: Genome, called: Flags) -> None:
        self.runner, self.fasta, self.names = runner, fasta, genome.names
        found = match_names(genome.names, fasta.names)
        self._contigs: list[int] = np.where(called & (fasta.lengths[found] == genome.lengths), found, -1).tolist()
        self._known: dict[int, str | None] = {}
        self._lock = threading.Lock()

    def _work_out(self, contigs: Iterable[int]) -> None:
        with self._lock:
            todo = [contig for contig in contigs if contig not in self._known]
            batches = [todo[i::_CHECKSUM_TASKS] for i in range(min(len(todo), _CHECKSUM_TASKS))]
            jobs = [[self._contigs[contig] for contig in batch] for batch in batches]
            for batch, sums in zip(batches, self.runner.map("checksum", _checksums, self.fasta, jobs), strict=True):
                self._known |= zip(batch, sums, strict=True)

    def verify(self, label: object, witnesses: Witnesses, accepted: Mapping[int, str]) -> None:
        """`accepted` are the M5s that an earlier run has compared with this FASTA."""
        file, contigs = self.fasta.file, self._contigs
        wanted = {i: m5 for i, m5 in witnesses.checksums.items() if contigs[i] >= 0 and accepted.get(i) != m5}
        self._work_out(wanted)
        for i in (i for i, m5 in wanted.items() if self._known[i] not in (m5, None)):
            raise CnvscaleError(f"{label}: the checksum (M5) of {self.names[i]} differs from that in {file}; {_CURE}")
        proven = {i for i in wanted if self._known[i]}
        heard = [i for i in witnesses.stretches if contigs[i] >= 0 and i not in proven]
        job = {contigs[i]: witnesses.stretches[i] for i in heard}
        verdicts = self.runner.one("checksum", _verdicts, self.fasta, job) if job else []
        for i in (i for i, agrees in zip(heard, verdicts, strict=True) if agrees is False):
            raise CnvscaleError(f"{label}: {self.names[i]} has other bases in {file} than the reads show; {_CURE}")
        if wanted and not proven and not any(verdicts):
            log.warning("%s: too much of %s is masked to tell whether it is the reads' reference", label, file)


class SharedReference:
    """The M5s that the samples of a cohort have in common, each as the first sample to have it gave it."""

    def __init__(self, genome: Genome, called: Flags) -> None:
        self.names, self.called = genome.names, called
        self.checksums: dict[int, str] = {}
        self._owners: dict[int, str] = {}

    def add(self, name: str, checksums: Mapping[int, str]) -> None:
        new = {i: m5 for i, m5 in checksums.items() if i not in self.checksums}
        self.checksums |= new
        self._owners |= dict.fromkeys(new, name)

    def admit(self, name: str, label: object, checksums: Mapping[int, str]) -> None:
        for i in (i for i, m5 in checksums.items() if self.called[i] and self.checksums.get(i, m5) != m5):
            raise CnvscaleError(
                f"{label}: the checksum (M5) of {self.names[i]} differs from that of sample {self._owners[i]}, so they "
                "were aligned to different references; call them apart, or align them to the same one"
            )
        self.add(name, checksums)
