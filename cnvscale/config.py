"""Every setting once, with its default, range and meaning. The command's options, files and docs derive from this."""

import dataclasses
import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cnvscale.errors import CnvscaleError

OF_SAMPLES = ("sex", "purity", "tumour")  # these stay with the samples that they are given for


def setting(default: Any, kind: type, meaning: str, allowed: tuple[Any, ...] = (), *, common: bool = False) -> Any:
    """`allowed` holds the choices of a text setting, if it has any, or the least and greatest value of a number."""
    metadata = {"kind": kind, "meaning": meaning, "allowed": allowed, "common": common}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    method: str = setting("combined", str, "how CNVs are found", ("combined", "otsu", "mscnv"), common=True)
    bin_size: int | None = setting(
        None, int, "bp per bin of the papers' methods; unset: 1000 for otsu, 500 for mscnv", (100, 10**7), common=True
    )
    sex: str | None = setting(None, str, "the samples' sex; unset: inferred", ("female", "male"), common=True)
    ploidy: float | None = setting(
        None, float, "a tumour's mean copies, else a normal autosome's; unset: estimated, else 2", (1, 12), common=True
    )
    tumour: bool | None = setting(None, bool, "the samples are tumours; also spelled tumor", common=True)
    purity: float | None = setting(None, float, "share of tumour cells; unset: estimated", (0.01, 1), common=True)
    check_identity: bool = setting(True, bool, "refuse a tumour whose normal is another person")
    min_size: int = setting(250, int, "shortest call, in bp", (50, 10**9))
    min_quality: float = setting(5.0, float, "least QUAL of a PASS call", (0, 999))
    min_cohort: int = setting(5, int, "non-tumour samples needed to learn a shared depth bias", (2, 10**6))

    combined_without: str | None = setting(
        None, str, "a step to leave out, to measure it", ("viterbi", "classes", "otsu", "ocsvm", "junctions")
    )

    x_contig: str | None = setting(None, str, "the contig that is X; unset: by name")
    y_contig: str | None = setting(None, str, "the contig that is Y; unset: by name")
    autosomes: str | None = setting(None, str, "contigs, with commas, to call as autosomes whatever their names")
    skip_contigs: str | None = setting(None, str, "contigs, with commas, not to call")

    min_mapq: int = setting(10, int, "a read below this MAPQ is ambiguous; changing it scans again", (0, 60))
    block_size: int = setting(8_000_000, int, "bp per scan task and chunk of a new store", (1000, 10**9))
    workers: int | None = setting(None, int, "cores to use; unset: all", (1, 4096), common=True)
    processes: bool | None = setting(None, bool, "run workers as processes; unset: above 4 cores")

    otsu_window: int | None = setting(None, int, "bins in a one-sided mean; unset: from the variance", (2, 1000))
    otsu_min_weight: float | None = setting(None, float, "weight that ends a mean; unset: from the variance", (0, 1))
    otsu_fence: float | None = setting(None, float, "boxplot factor on Diff; unset: from the variance", (0, 100))
    otsu_extrema_span: int = setting(10, int, "a run of outliers keeps one extremum per this many bins", (1, 1000))
    otsu_alpha: float = setting(0.05, float, "segments merge when the t-test's p is above this", (1e-12, 0.999))
    otsu_normal_share: float = setting(0.6, float, "share of values in the interval around normal depth", (0.05, 1))
    otsu_suppression: bool = setting(True, bool, "cap distances at their mean before OTSU")

    mscnv_lambda: float = setting(0.25, float, "total-variation penalty on the depth ratio", (0, 100))
    mscnv_nu: float = setting(0.5, float, "nu of the one-class SVM", (0.001, 0.999))
    mscnv_gamma: float = setting(0.5, float, "gamma of its RBF kernel", (1e-4, 100))
    mscnv_outlier_share: float = setting(0.15, float, "share of bins that are abnormal", (1e-4, 0.9))
    mscnv_min_run: int = setting(2, int, "abnormal bins in a row that make a region", (1, 1000))
    mscnv_max_gap: int = setting(2, int, "normal bins that a region may span", (0, 1000))
    mscnv_pair_reach: int = setting(1500, int, "bp from a region's ends to its discordant pairs", (0, 10**6))
    mscnv_split_reach: int = setting(7000, int, "bp from a region's ends to its split reads", (0, 10**6))
    mscnv_min_fragments: int = setting(2, int, "fragments that confirm a region", (1, 1000))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value, field.metadata))
        if self.bin_size and self.bin_size % 100:
            raise CnvscaleError(f"setting bin_size: {self.bin_size} is not a multiple of 100 bp; round it")

    def updated(self, values: Mapping[str, Any]) -> Self:
        values = as_given(values)
        known = [field.name for field in dataclasses.fields(self)]
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                cure = f"did you mean {close[0]}?" if close else "`cnvscale call --help` lists them"
                raise CnvscaleError(f"there is no setting {name!r}; {cure}")
        return dataclasses.replace(self, **values)

    def normal_ploidy(self, *, has_tumours: bool) -> int:
        """In a run with declared tumours, `ploidy` is theirs."""
        if has_tumours or self.ploidy is None:
            return 2
        if self.ploidy % 1:
            raise CnvscaleError(f"setting ploidy: {self.ploidy:g} is no whole number; round it, or declare a tumour")
        return int(self.ploidy)

    def of_results(self) -> dict[str, Any]:
        """The settings that can change a result."""
        running = ("workers", "processes", "block_size")
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in running}

    def of_store(self) -> dict[str, Any]:
        """Those of them that hold for all samples of a store."""
        return {name: value for name, value in self.of_results().items() if name not in OF_SAMPLES}


def as_given(values: Mapping[str, Any]) -> dict[str, Any]:
    """With one spelling, and without those that are None, which counts as not given."""
    return {"tumour" if name == "tumor" else name: value for name, value in values.items() if value is not None}


def _checked(name: str, value: Any, about: Mapping[str, Any]) -> Any:
    kind, allowed = about["kind"], about["allowed"]
    if kind is bool:
        if isinstance(value, bool):
            return value
        wanted = "true or false"
    elif kind is str and not allowed:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    elif kind is str:
        if str(value).strip().lower() in allowed:
            return str(value).strip().lower()
        wanted = "one of " + ", ".join(allowed)
    else:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if allowed[0] <= number <= allowed[1] and kind(number) == number:
            return kind(number)
        wanted = f"a {'whole ' if kind is int else ''}number from {allowed[0]} to {allowed[1]}"
    raise CnvscaleError(f"setting {name}: {value!r} is not allowed; give {wanted}")


def from_toml(text: str, label: str) -> dict[str, Any]:
    """A table is a prefix: `window` under `[otsu]` is `otsu_window`."""
    try:
        values: dict[str, Any] = {}
        for key, value in tomllib.loads(text).items():
            inner = {f"{key}_{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
            values |= {name.lower().replace("-", "_"): v for name, v in inner.items()}
        Settings().updated(values)
        return as_given(values)
    except tomllib.TOMLDecodeError as error:
        raise CnvscaleError(f'{label}: not valid TOML ({error}); write lines such as method = "otsu"') from None
    except CnvscaleError as error:
        raise CnvscaleError(f"{label}: {error}") from None
