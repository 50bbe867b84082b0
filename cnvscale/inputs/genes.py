"""Gene spans, from GTF, GFF3 or BED."""

import re
from urllib.parse import unquote

from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.regions import Interval, Regions, bed_intervals, place
from cnvscale.inputs.table import lines_of
from cnvscale.storage import Location

_FEATURE = re.compile(r"([^\t#][^\t]*)\t[^\t]*\t([^\t]*)\t(\d+)\t(\d+)\t[^\t]*\t[-+.?]\t[^\t]*\t(.*)")
_NAME_KEYS = ("gene_name", "Name", "gene", "gene_id", "ID")


def _name(attributes: str) -> str:
    for key in _NAME_KEYS:
        if found := re.search(rf'(?:^|;)\s*{key}(?: +"([^"]*)"|=([^;]*))', attributes):
            return found[1] if found[1] is not None else unquote(found[2])
    return ""


def _from_features(lines: list[str]) -> list[Interval]:
    """Where a file has no gene lines, as UCSC's GTF has none, a gene spans its overlapping transcripts or its exons."""
    for kinds in ("gene\t",), ("\ttranscript\t", "\tmRNA\t"), ("\texon\t", "\tCDS\t"):
        spans: dict[tuple[str, str, str], tuple[int, int]] = {}
        for line in lines:
            if any(kind in line for kind in kinds) and (found := _FEATURE.match(line)):
                contig, kind, start, end, attributes = found.groups()
                if any(f"\t{kind}\t".endswith(wanted) for wanted in kinds):
                    own = re.search(r'transcript_id "([^"]*)"', attributes) if kind in ("exon", "CDS") else None
                    key = contig, _name(attributes), own[1] if own else start
                    low, high = spans.get(key, (int(start), int(end)))
                    spans[key] = min(low, int(start)), max(high, int(end))
        if spans:
            return [Interval(key[0], low - 1, high, key[1], "") for key, (low, high) in spans.items()]
    return []


def read_genes(file: Location, genome: Genome) -> Regions:
    lines = lines_of(file.read_text())
    first = next((line for line in lines if line.strip() and not line.startswith(("#", "track", "browser"))), "")
    genes = _from_features(lines) if _FEATURE.match(first) else list(bed_intervals(file, lines))
    if not (genes := [gene for gene in genes if gene.name]):
        raise CnvscaleError(f"{file}: names no gene; give a GTF, a GFF3, or a BED with names in its fourth column")
    return place(genes, genome, str(file), strict=False)
