"""What needs a look in a sample, in words."""

from collections.abc import Iterator

from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.calls import sizes
from cnvscale.methods.segment.tiling import NO_DATA
from cnvscale.methods.tumour.purity import Purity
from cnvscale.output.overall import Overall
from cnvscale.store.contents import SampleResult

_CONTAMINATED = 0.02  # less seldom changes a call
_CLOSE_NATS = 3.0  # twenty to one
_MUCH_MASKED = 1 / 3  # events must then be half as long again to show
_MOST_NAMES = 5  # that a line on a terminal has room for


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def _of_masks(result: SampleResult) -> Iterator[str]:
    """Gaps and other long masked stretches are segments of their own, so this is what is strewn among the rest."""
    called = result.segments[result.segments["copies"] != NO_DATA]
    usable, bases = called["bins"].sum() * result.fit.model.noise.bin_size, sizes(called).sum()
    if usable < (1 - _MUCH_MASKED) * bases:
        yield (
            f"{1 - usable / bases:.0%} of the called sequence is masked, which hides short events: "
            "if the FASTA is repeat-masked, give the unmasked one"
        )


def _of_alleles(zygosity: Zygosity) -> Iterator[str]:
    if zygosity.source and zygosity.unused:
        yield f"called from depth alone: {zygosity.unused}"
    if zygosity.is_triploid:
        yield "triploid"
    if zygosity.disomies:
        yield f"possible uniparental disomy of {_listed(zygosity.disomies)}"
    if (share := zygosity.contamination or 0) >= _CONTAMINATED:
        yield f"contamination: {share:.1%} of the reads are from another person"


def _of_fits(purity: Purity, whole: Overall) -> Iterator[str]:
    if purity.value is None:
        yield f"purity is not estimable; under {purity.high}"
    if len(purity.fits) > 1:
        (*_, chosen), (cells, ploidy, behind) = purity.fits[:2]
        if behind - chosen <= _CLOSE_NATS:
            how = "better" if chosen - behind > _CLOSE_NATS else "about as good"
            yield f"another fit is {how}, which --purity {cells:g} --ploidy {ploidy:g} chooses"
    if purity.fits and whole.is_all_even:
        yield "no odd copy number shows, so a genome with half the copies would look the same"


def note(result: SampleResult, whole: Overall) -> str:
    notes = [result.fit.model.karyotype.note, *_of_fits(result.purity, whole), *_of_alleles(result.zygosity)]
    notes += _of_masks(result)
    return "; ".join(filter(None, notes))


def noting_same_person(own: str, names: list[str]) -> str:
    return "; ".join(filter(None, [own, f"the same person as {_listed(names)}" if names else ""]))
