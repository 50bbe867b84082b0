"""What each contig is taken for: an autosome, a sex chromosome, or one that is not called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Flags
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names, plain_name

_ORGANELLE = re.compile(r"^(chr)?(m|mt|mito|mtdna|pt|pltd|c)$|mitochondri|chloroplast", re.IGNORECASE)
_EXTRA = re.compile(
    r"^(chr)?ebv$|_(alt|fix|decoy|random|patch|hap\d+)$|^chrun|^hla-|^hs3[78]d\d|^hschr|^(gl000|ki270)\d{3}\.\d$"
    r"|^nc_(012920|007605|001807)|^phix",
    re.IGNORECASE,
)
# An organelle's genome is far smaller than the longest chromosome: a twentieth in yeast.
_LARGEST_ORGANELLE = 0.1
_SEX_NAMES = {"x": "X", "y": "Y", "z": "Z", "w": "W", "nc_000023": "X", "nc_000024": "Y"}
_NUMBERED = re.compile(r"\d{1,2}[a-z]?|[ivx]+|[a-z]")


def _listed(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def never_called(names: Sequence[str], settings: Settings) -> Flags:
    """The contigs that the user skips, and organelles, decoys and alts by name, unless the user gave them a role."""
    given = _listed(settings.autosomes) + _listed(settings.x_contig) + _listed(settings.y_contig)
    by_name = np.array([bool(_ORGANELLE.search(name) or _EXTRA.search(name)) for name in names], bool)
    skipped: Flags = match_names(names, _listed(settings.skip_contigs)) >= 0
    skipped |= by_name & (match_names(names, given) < 0)
    return skipped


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
    """The contigs that their names mark, unless their size says otherwise."""
    lengths = genome.lengths
    organelle, extra = (np.array([bool(kind.search(name)) for name in genome.names]) for kind in (_ORGANELLE, _EXTRA))
    # Names that most of a genome bears mark nothing.
    extra &= 2 * lengths[extra].sum() < lengths.sum()
    marked: Flags = extra | (organelle & (lengths < _LARGEST_ORGANELLE * lengths.max()))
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
    plain = [plain_name(name).partition(".")[0] for name in genome.names]
    found = genome.human_sex_contigs | {_SEX_NAMES[name]: i for i, name in enumerate(plain) if name in _SEX_NAMES}
    if "ix" in plain:
        found.pop("X", None)
    return found


def roles_of(
    genome: Genome, x: str | None = None, y: str | None = None, skip: str | None = None, autosomes: str | None = None
) -> Roles:
    """From names and sizes, and from the contigs that the user has named for each role."""
    skipped, opaque = accessory(genome), np.array([not _NUMBERED.fullmatch(plain_name(n)) for n in genome.names])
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
