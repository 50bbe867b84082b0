"""What each contig is taken for: an autosome, a sex chromosome, or one that is not called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Flags, Ints
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names, plain_name

_ORGANELLE = re.compile(r"^(chr)?(m|mt|mito|mtdna|pt|pltd|c)$|mitochondri|chloroplast", re.IGNORECASE)
_MITOCHONDRION = re.compile(r"^(chr)?(m|mt|mito|mtdna)$|mitochondri|^nc_(012920|001807|005089)", re.IGNORECASE)
_EXTRA = re.compile(
    r"_(alt|fix|decoy|random|patch|hap\d+)$|^chrun|^hla-|^hs3[78]d\d|^(chr_)?hschr|^chr_(hg|mg|mmchr)\d"
    r"|^(gl000|ki270)\d{3}\.\d$|^nc_(012920|007605|001807)|^phix"
    r"|^(chr)?(ebv|kshv|cmv|hbv|mcv|sv40|(hcv|hiv|htlv|hhv|hpv)-?\d+[a-z]?)$",
    re.IGNORECASE,
)
# A number, a letter or a linkage group; or the accession of a whole molecule, in RefSeq or GenBank.
_CHROMOSOME = re.compile(r"(lg[a-z]?)?\d+[a-z]?|[ivx]+|[a-z]\d{0,2}|(nc_|cm)\d+(\.\d+)?")
_MOLECULE = re.compile(r"nc_\d+(\.\d+)?")
# The accessions of scaffolds in RefSeq and GenBank, and of shotgun contigs.
_SCAFFOLD = re.compile(r"(n[tw]_\d+|(gl|jh|k[abdeiklnqvz]|m[lu])\d{6}|[a-z]{4,6}\d{8,})(\.\d+|v\d+)?")
# An organelle, a virus or an unplaced scaffold is far smaller than the longest chromosome: a twentieth in yeast.
_LARGEST_ACCESSORY = 0.1
_SEX_NAMES = {"x": "X", "y": "Y", "z": "Z", "w": "W", "nc_000023": "X", "nc_000024": "Y"}
_NUMBERED = re.compile(r"\d{1,2}[a-z]?|[ivx]+|[a-z]")


def _listed(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _own_name(name: str) -> str:
    """Without the sample and haplotype that a pangenome puts first, as in `GRCh38#0#chrM`."""
    return name.rpartition("#")[2]


def _marked(kind: re.Pattern[str], names: Sequence[str]) -> Flags:
    return np.array([bool(kind.search(_own_name(name))) for name in names], bool)


def _spelled(kind: re.Pattern[str], names: Sequence[str]) -> Flags:
    return np.array([bool(kind.fullmatch(plain_name(_own_name(name)))) for name in names], bool)


def _with_settings(names: Sequence[str], marked: Flags, settings: Settings) -> Flags:
    given = _listed(settings.autosomes) + _listed(settings.x_contig) + _listed(settings.y_contig)
    skipped: Flags = match_names(names, _listed(settings.skip_contigs)) >= 0
    skipped |= marked & (match_names(names, given) < 0)
    return skipped


def never_called(names: Sequence[str], settings: Settings) -> Flags:
    """The contigs that the user skips, and organelles, decoys and alts by name, unless the user gave them a role."""
    return _with_settings(names, _marked(_ORGANELLE, names) | _marked(_EXTRA, names), settings)


def left_out(names: Sequence[str], lengths: Ints, settings: Settings) -> Flags:
    """Those, and the ones that only their size beside the other contigs of a header marks."""
    genome = Genome(list(names), lengths, np.zeros_like(lengths))
    return never_called(names, settings) | _with_settings(names, accessory(genome), settings)


def mitochondrion(genome: Genome) -> int | None:
    small = genome.lengths < _LARGEST_ACCESSORY * genome.lengths.max()
    return next(iter(np.flatnonzero(_marked(_MITOCHONDRION, genome.names) & small).tolist()), None)


@dataclass(frozen=True)
class Roles:
    skipped: Flags
    opaque: Flags  # the name is no chromosome's number or letter, so it leaves the role to depth
    major: int | None  # X or Z
    minor: int | None  # Y or W
    is_zw: bool

    @property
    def autosomes(self) -> Flags:
        flags = ~self.skipped
        flags[[contig for contig in (self.major, self.minor) if contig is not None]] = False
        return flags


def accessory(genome: Genome) -> Flags:
    """The contigs that their names mark, unless their size says otherwise, and those left over beside chromosomes."""
    names, lengths = genome.names, genome.lengths

    def is_most(contigs: Flags) -> bool:
        return bool(2 * lengths[contigs].sum() >= lengths.sum())

    small = lengths < _LARGEST_ACCESSORY * lengths.max()
    marked: Flags = _marked(_ORGANELLE, names) & small
    # Names that most of a genome bears mark nothing.
    if not is_most(extra := _marked(_EXTRA, names)):
        marked |= extra
    # No list holds every virus and scaffold, but an assembly that has chromosomes names them so.
    if is_most(chromosomes := _spelled(_CHROMOSOME, names)):
        marked |= ~chromosomes & (small | _spelled(_SCAFFOLD, names))
    # Among chromosomes that go by their numbers, a small molecule that goes by its RefSeq accession is a guest.
    if is_most(_spelled(_NUMBERED, names)):
        marked |= small & _spelled(_MOLECULE, names)
    return marked


def _named(setting: str, text: str | None, genome: Genome) -> list[int]:
    names = _listed(text)
    found = match_names(names, genome.names)
    if (found < 0).any():
        raise CnvscaleError(
            f"setting {setting}: there is no contig {names[found.argmin()]!r}; write its name as the inputs do"
        )
    return [int(contig) for contig in found]


def _sex_contigs(genome: Genome) -> dict[str, int]:
    """Where IX is a contig too, as in yeast, X is ten."""
    plain = [plain_name(_own_name(name)).partition(".")[0] for name in genome.names]
    found = genome.human_sex_contigs | {_SEX_NAMES[name]: i for i, name in enumerate(plain) if name in _SEX_NAMES}
    if "ix" in plain:
        found.pop("X", None)
    return found


def roles_of(
    genome: Genome, x: str | None = None, y: str | None = None, skip: str | None = None, autosomes: str | None = None
) -> Roles:
    """From names and sizes, and from the contigs that the user has named for each role."""
    skipped, opaque = accessory(genome), ~_spelled(_NUMBERED, genome.names)
    given_x, given_y = _named("x_contig", x, genome), _named("y_contig", y, genome)
    plain, dropped = _named("autosomes", autosomes, genome), _named("skip_contigs", skip, genome)
    given = given_x + given_y + plain + dropped
    if len(given_x) > 1 or len(given_y) > 1 or len(set(given)) < len(given):
        raise CnvscaleError("settings x_contig and y_contig take one contig each, and no contig can have two roles")
    skipped[given], opaque[given] = False, False
    skipped[dropped] = True
    found = {name: contig for name, contig in _sex_contigs(genome).items() if contig not in given}
    is_zw = "Z" in found and "X" not in found and not given_x
    major = given_x[0] if given_x else found.get("Z" if is_zw else "X")
    minor = given_y[0] if given_y else found.get("W" if is_zw else "Y")
    if major is None and given_y:
        raise CnvscaleError("setting y_contig: no contig is known to be X; name it with x_contig")
    opaque[[contig for contig in (major, minor) if contig is not None]] = False
    return Roles(skipped, opaque, major, None if major is None else minor, is_zw)
