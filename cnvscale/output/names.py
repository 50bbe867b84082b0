"""Users' text, made safe for each place that it is written to."""

import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from cnvscale.genome import Genome
from cnvscale.store.state import COHORT

_LONGEST_TBI = 1 << 29


def needs_csi(genome: Genome) -> bool:
    return bool(genome.lengths.max() >= _LONGEST_TBI)


def endings(genome: Genome, *, has_genes: bool) -> tuple[list[str], list[str]]:
    """Of every file that a run may write: for a sample, and for the cohort."""
    both = ["cnv.vcf.gz", "cnv.vcf.gz.csi" if needs_csi(genome) else "cnv.vcf.gz.tbi", "seg", "report.html", "run.json"]
    tables = ["cnv.tsv", "segments.tsv", "arms.tsv", "fits.tsv", *["genes.tsv"] * has_genes]
    return [*both, *tables, "cnv.bed", "roh.bed", "depth.wig.gz", "qc_mqc.json"], [*both, "copy_number.tsv", "qc.tsv"]


def _percent_encoded(text: str, unsafe: str) -> str:
    return re.sub(unsafe, lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode(errors="replace")), text)


@lru_cache
def file_stem(sample: str) -> str:
    """No two names share a stem, none leaves the folder, and none is the cohort's."""
    return _percent_encoded(sample, r'(?i)[\x00-\x1f%/\\:*?"<>|#\[\]]|^[.\-~]|^c(?=ohort$)')


def file_name(owner: str, ending: str) -> str:
    """Of a sample's file, or the cohort's."""
    return f"{'cohort' if owner == COHORT else file_stem(owner)}.{ending}"


def vcf_value(text: str) -> str:
    return _percent_encoded(text, r'[\x00-\x20%;=,"]')


def one_word(text: str) -> str:
    return _percent_encoded(text, r"[\x00-\x20%]")


def vcf_contig(name: str) -> str:
    """Only what the SAM spec forbids in a name, too, is changed."""
    return _percent_encoded(name, r"""[\\,"'`()\[\]{}<>]|^[*=#]""")


def without_markup(text: str) -> str:
    """For MultiQC, which puts names into its page as they are."""
    return _percent_encoded(text, r"""[<>&"'%]""")


@lru_cache  # a table repeats the same few words
def cell(text: str) -> str:
    """For a tab-separated table, in which a spreadsheet must find no formula and a parser no comment."""
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return "'" + text if re.match(r'\s*[=+\-@"#]', text) else text


def provenance(about: dict[str, Any]) -> dict[str, str]:
    """The version, the reference, the settings and the cohort, each as one line."""
    settings = {name: value for name, value in about["settings"].items() if value is not None}
    return {
        "source": f"cnvscale {about['version']}",
        "reference": quote(about["reference"], safe="/:", errors="replace"),
        "cnvscale_settings": " ".join(f"{name}={quote(_text(value), safe='/:')}" for name, value in settings.items()),
    } | ({"cnvscale_cohort": " ".join(f"{k}={v}" for k, v in about["cohort"].items())} if "cohort" in about else {})


def _text(value: Any) -> str:
    return "+".join(value) if isinstance(value, list) else value if isinstance(value, str) else json.dumps(value)
