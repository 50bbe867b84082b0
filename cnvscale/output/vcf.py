"""VCF 4.2, with the fields of 4.4 declared in it, since htsjdk rejects a 4.4 header."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pysam

from cnvscale.arrays import Ints, Records, distinct_rows, quotient
from cnvscale.genome import Genome
from cnvscale.methods.calls import DISPERSED, GERMLINE, SOMATIC, TANDEM, Filter, Source, is_gain, new_calls
from cnvscale.output.names import needs_csi, provenance, vcf_contig, vcf_value
from cnvscale.output.view import SampleView, SitesView, allele_counts, call_columns, minor_column, segment_columns
from cnvscale.reads import bgzf
from cnvscale.storage import scratch_folder

ALT = {
    "DEL": "Deletion",
    "DUP": "Duplication, dispersed or of unknown place",
    "DUP:TANDEM": "Tandem duplication",
    "CNV": "Copy-neutral loss of heterozygosity",
}
FILTERS = {
    Filter.LowQual: "QUAL is under min_quality",
    Filter.Ambiguous: "A repeat at a longer event's end, which shares reads with its other copy",
    Filter.NoReads: "Its junction ends in a stretch that was not sequenced",
    Filter.AltContig: "A loss from depth alone whose edges have reads linked to an alt or decoy contig",
    Filter.Insertion: "Looks like the source of a mobile element or of a processed pseudogene",
    Filter.NoPairs: "MSCNV found no discordant pairs or split reads that fit the region",
}
INFO = {
    "END": ("1", "Integer", "Last base of the event"),
    "SVTYPE": ("1", "String", "DEL, DUP, CNV for copy-neutral LOH, or BND for a junction of a dispersed copy"),
    "SVLEN": (".", "Integer", "Length; negative for a deletion"),
    "SVCLAIM": ("A", "String", "D: the copy number changes; J: the ends are joined; DJ: both"),
    "IMPRECISE": ("0", "Flag", "No read gives both ends to the base"),
    "CIPOS": ("2", "Integer", "95% interval around POS; in a precise call, the microhomology"),
    "CIEND": ("2", "Integer", "The same around END"),
    "EVENT": ("1", "String", "Shared by a dispersed copy and its four breakends"),
    "EVENTTYPE": ("A", "String", "DUP:DISPERSED for a dispersed copy"),
    "MATEID": (".", "String", "The other breakend of the junction"),
    "INSSITE": ("1", "String", "Contig and base after which a dispersed copy lies"),
    "INVERTED": ("0", "Flag", "The dispersed copy is inverted"),
    "SOURCES": (".", "String", "What supports the call: " + ", ".join(str(source.name) for source in Source)),
    "SR": ("1", "Integer", "Fragments with a split read across a junction"),
    "PE": ("1", "Integer", "Discordant pairs across a junction"),
    "SC": ("1", "Integer", "Clipped reads that placed an end where no split read did"),
    "AMBIGUOUS": ("1", "Float", "Share of the event in which reads map ambiguously"),
    "LOH": ("0", "Flag", "Copy-neutral loss of heterozygosity: the normal number of copies, all from one parent"),
    "SOMATIC": ("0", "Flag", "The tumour differs from its matched normal here"),
    "GERMLINE": ("0", "Flag", "Present in the matched normal"),
    "GENES": (".", "String", "Genes that the event touches"),
    "AC": ("A", "Integer", "Alleles in the genotypes that are this one"),
    "AN": ("1", "Integer", "Alleles in the genotypes that are known; ./1 has one"),
    "AF": ("A", "Float", "Allele frequency in the cohort: AC over AN"),
}
FORMAT = {
    "GT": ("1", "String", "Genotype; an allele is missing where depth cannot tell which chromosome holds a copy"),
    "CN": ("1", "Integer", "Copy number; in the tumour cells if the event is somatic"),
    "CNQ": ("1", "Integer", "Phred-scaled confidence in CN"),
    "CNF": ("1", "Float", "CN before rounding"),
    "RDR": ("1", "Float", "Raw ratio of observed to expected depth"),
    "CF": ("1", "Float", "Share of the cells that carry the event"),
    "MCN": ("1", "Integer", "Minor copy number: those of CN that are from the parent who gave fewer"),
    "SR": ("1", "Integer", "In a cohort: the sample's fragments with a split read across the junction"),
    "PE": ("1", "Integer", "In a cohort: the sample's discordant pairs across the junction"),
}
_COHORT_FIELDS = ["copies", "changed", "normal_copies", "quality", "splits", "pairs"]

_LEVEL = 3  # of compression; more takes twice as long for a tenth less

Record = tuple[int, int, str]  # the flat position and the event's number, by which records are sorted; and the line


def _header(genome: Genome, about: dict[str, Any], samples: list[str], extra: dict[str, Any]) -> str:
    lines = ["fileformat=VCFv4.2", *(f"{key}={value}" for key, value in (provenance(about) | extra).items())]
    lines += [
        f"contig=<ID={vcf_contig(n)},length={size}>"
        for n, size in zip(genome.names, genome.lengths.tolist(), strict=True)
    ]
    lines += [f'ALT=<ID={name},Description="{text}">' for name, text in ALT.items()]
    lines += [f'FILTER=<ID={name.name},Description="{text}">' for name, text in FILTERS.items()]
    for section, fields in ("INFO", INFO), ("FORMAT", FORMAT):
        lines += [
            f'{section}=<ID={name},Number={n},Type={kind},Description="{text}">'
            for name, (n, kind, text) in fields.items()
        ]
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    return "".join(f"##{line}\n" for line in lines) + "\t".join(columns + samples) + "\n"


def _anchors(calls: Records, genome: Genome) -> Ints:
    """Per call, the flat bases before it, first and last in it, and on both sides of its insertion site."""

    def on_contig(flat: Ints, contig: Ints) -> Ints:
        zero = genome.shifts[contig]
        return flat.clip(zero + genome.origins[contig], zero + genome.lengths[contig] - 1)

    own, other = (
        genome.contig_of(calls["start"]),
        genome.contig_of((calls["site"] - 1).clip(0, genome.bins * genome.bin_size - 1)),
    )
    inside = [on_contig(flat, own) for flat in (calls["start"] - 1, calls["start"], calls["end"] - 1)]
    return np.column_stack([*inside, on_contig(calls["site"] - 1, other), on_contig(calls["site"], other)])


def as_records(loh: Records) -> Records:
    """Segments as calls, for what asks only where a record lies."""
    return new_calls(loh["start"], loh["end"])


def anchors(calls: Records, genome: Genome) -> Ints:
    """The flat positions whose bases the records need."""
    places = _anchors(calls, genome)
    return np.unique(np.r_[places[:, 0], places[calls["kind"] == DISPERSED].ravel()])


def own_places(calls: Records, genome: Genome) -> Ints:
    """The flat position of each call's own record."""
    return _anchors(calls, genome)[:, 0]


def record_order(calls: Records, genome: Genome) -> tuple[Ints, Ints]:
    """The flat position and the call of every record, breakends too, as they follow each other in a VCF."""
    places, has_record = _anchors(calls, genome), np.ones((len(calls), 5), bool)
    has_record[:, 1:] = (calls["kind"] == DISPERSED)[:, None]
    flat, call = places[has_record], np.nonzero(has_record)[0]
    order = np.argsort(flat, kind="stable")
    return flat[order], call[order]


def genotype(changed: int, normal: int, gain: bool) -> str:
    if gain and changed > 1:
        return "/".join(["."] * (normal - 1) + ["1"])
    changed = min(max(changed, 0), normal)
    return "/".join(["0"] * (normal - changed) + ["1"] * changed) or "."


def _no_genotype(normal: int) -> str:
    return "/".join("." * max(normal, 1))


def _info(values: dict[str, Any]) -> str:
    return ";".join(key if value is True else f"{key}={value}" for key, value in values.items() if value is not False)


def _genes(names: list[str]) -> dict[str, str | bool]:
    return {"GENES": ",".join(map(vcf_value, names)) or False}


def _or_missing(value: float | None) -> str:
    return "." if value is None else str(value)


def _records(
    calls: Records, numbers: Ints, view: SampleView | SitesView, own: Iterable[tuple[dict[str, Any], str, str]]
) -> Iterator[Record]:
    """`own` gives each call's further INFO, its FORMAT and sample columns, and those of its breakends."""
    genome = view.genome
    columns, places = call_columns(calls, genome, view.genes), _anchors(calls, genome)
    contigs = genome.contig_of(places)
    positions = (places - genome.shifts[contigs] + 1).tolist()
    names = {contig: vcf_contig(genome.names[contig]) for contig in np.unique(contigs).tolist()}
    fields = {name: calls[name].tolist() for name in ("kind", "fragments", "start_range", "end_range", "inverted")}
    for i, (number, (extra, samples, breakend_samples)) in enumerate(zip(numbers.tolist(), own, strict=True)):
        kind, svtype, end = fields["kind"][i], columns["type"][i], columns["end"][i]
        flat, position, chrom = places[i].tolist(), positions[i], [names[contig] for contig in contigs[i].tolist()]
        name, verdict = f"{svtype}{number + 1}", f"{columns['quality'][i]}\t{columns['filter'][i]}"
        dispersed, inverted = kind == DISPERSED, fields["inverted"][i]
        imprecise = {"IMPRECISE": not columns["precise"][i]}
        event = {"EVENT": name, "EVENTTYPE": "DUP:DISPERSED"} if dispersed else {}
        (low, high), (end_low, end_high) = fields["start_range"][i], fields["end_range"][i]
        info = {
            "END": end,
            "SVTYPE": svtype,
            "SVLEN": (end - position[0]) * (1 if svtype == "DUP" else -1),
            "SVCLAIM": "DJ" if fields["fragments"][i] and not dispersed else "D",
            **imprecise,
            "CIPOS": f"{max(low, -position[0])},{high}",
            "CIEND": f"{end_low},{min(end_high, genome.lengths[contigs[i, 0]] - end)}",
            **event,
            "INSSITE": dispersed and vcf_value(f"{chrom[3]}:{position[3]}"),
            "INVERTED": dispersed and inverted,
            **extra,
            **_genes(view.genes[i]),
        }
        alt = "<DUP:TANDEM>" if kind == TANDEM else f"<{svtype}>"
        yield (
            flat[0],
            number,
            f"{chrom[0]}\t{position[0]}\t{name}\t{view.bases[flat[0]]}\t{alt}\t{verdict}\t{_info(info)}\t{samples}\n",
        )
        if not dispersed:
            continue
        # Anchors 2 and 3 have their sequence to the left of the join; 1 and 4, to the right.
        for one, other in ((3, 2), (4, 1)) if inverted else ((3, 1), (4, 2)):
            for here, there in (one, other), (other, one):
                base, bracket = view.bases[flat[here]], "]" if there in (2, 3) else "["
                mate = f"{bracket}{chrom[there]}:{position[there]}{bracket}"
                alt = base + mate if here in (2, 3) else mate + base
                info = {"SVTYPE": "BND", **imprecise, "MATEID": f"{name}_{there}", **event}
                line = f"{chrom[here]}\t{position[here]}\t{name}_{here}\t{base}\t{alt}\t{verdict}\t{_info(info)}"
                yield flat[here], number, f"{line}\t{breakend_samples}\n"


def _loh_records(view: SampleView) -> Iterator[Record]:
    genome, columns = view.genome, segment_columns(view.loh, view.genome)
    places = own_places(as_records(view.loh), genome)
    positions = (places - genome.shifts[genome.contig_of(places)] + 1).tolist()
    for i, (flat, position, event) in enumerate(zip(places.tolist(), positions, view.loh, strict=True)):
        info = {"END": columns["end"][i], "SVTYPE": "CNV", "SVLEN": columns["end"][i] - position, "IMPRECISE": True}
        info |= {"SOURCES": Source.ALLELES.name, "LOH": True, "SOMATIC": view.sample.normal is not None}
        where = f"{vcf_contig(columns['contig'][i])}\t{position}\tLOH{i + 1}\t{view.bases[flat]}\t<CNV>"
        verdict = f"{_or_missing(columns['quality'][i])}\tPASS\t{_info(info | _genes(view.loh_genes[i]))}"
        values = f"{_no_genotype(event['copies'])}:{event['copies']}:{event['ratio']:.3f}:{event['fraction']:.2f}:0"
        yield flat, len(view.result.calls) + i, f"{where}\t{verdict}\tGT:CN:RDR:CF:MCN\t{values}\n"


def _compressed(records: Iterable[Record]) -> bytes:
    lines = (line for _, _, line in sorted(records, key=lambda record: record[:2]))
    return _blocks("".join(lines))


def _blocks(text: str) -> bytes:
    return bgzf.compress(text.encode(errors="replace"), _LEVEL)


def indexed(blocks: Iterable[bytes], genome: Genome, folder: Path) -> list[Path]:
    """Writes a VCF from its compressed parts into an empty folder, with its index. They are named by their endings."""
    with (path := folder / "cnv.vcf.gz").open("wb") as file:
        file.writelines(chain(blocks, [bgzf.EOF_BLOCK]))
    pysam.tabix_index(str(path), preset="vcf", csi=needs_csi(genome))
    return sorted(folder.iterdir())


def _allele_lines(view: SampleView) -> dict[str, Any]:
    """Of the header."""
    measures, zygosity = view.measures, view.result.zygosity
    lines = {
        "ploidy": "not_estimable" if measures["ploidy"] is None else f"{measures['ploidy']:g}",
        "genome_doubled": measures["genome_doubled"] or "unknown",
        **{name: measures[name] for name in ("loh_share", "subclonal_share", "contamination")},
        "runners_up": ",".join(":".join(f"{value:g}" for value in fit) for fit in view.result.purity.fits[1:]) or None,
        "alleles": f"not used: {zygosity.unused}" if zygosity.unused else zygosity.source,
    }
    return {f"cnvscale_{name}": value for name, value in lines.items() if value is not None}


def sample_files(view: SampleView) -> dict[str, bytes]:
    calls, karyotype, purity = view.result.calls, view.result.fit.model.karyotype, view.result.purity
    sources = call_columns(calls, view.genome, view.genes)["sources"]
    minors = minor_column(calls, view.result.segments)["minor"]

    def own() -> Iterator[tuple[dict[str, Any], str, str]]:
        for source, minor, call in zip(sources, minors, calls, strict=True):
            info = {"SOURCES": source, "SR": call["splits"], "PE": call["pairs"], "SC": call["clips"]}
            info["AMBIGUOUS"] = f"{call['ambiguous']:.2f}"
            info |= {"SOMATIC": bool(call["origin"] == SOMATIC), "GERMLINE": bool(call["origin"] == GERMLINE)}
            alleles = genotype(max(int(call["changed_copies"]), 1), int(call["normal_copies"]), bool(is_gain(call)))
            copies = f"{call['copies']}:{call['copy_quality']}:{call['exact_copies']:.2f}"
            values = f"{alleles}:{copies}:{call['ratio']:.3f}:{call['fraction']:.2f}:{_or_missing(minor)}"
            yield info, f"GT:CN:CNQ:CNF:RDR:CF:MCN\t{values}", f"GT\t{alleles}"

    skipped = [view.genome.names[i] for i in np.flatnonzero(karyotype.contig_copies == 0)]
    extra = {
        "cnvscale_sex": karyotype.sex or "unknown",
        "cnvscale_tumour": "yes" if purity.is_tumour else "no",
        "cnvscale_purity": "not_estimable" if purity.value is None else f"{purity.value:g}",
        **({} if purity.high is None else {"cnvscale_purity_interval": f"{purity.low:g},{purity.high:g}"}),
        **({} if purity.in_normal is None else {"cnvscale_tumour_in_normal": f"{purity.in_normal:g}"}),
        **_allele_lines(view),
        "cnvscale_assumed_ploidy": karyotype.ploidy,
        "cnvscale_normal": vcf_value(view.sample.normal or "none"),
        "cnvscale_skipped_contigs": ",".join(map(vcf_contig, skipped)) or "none",
    }
    header = _header(view.genome, view.result.about, [view.sample.name], extra)
    records = chain(_records(calls, np.arange(len(calls)), view, own()), _loh_records(view))
    with scratch_folder() as folder:
        paths = indexed([_blocks(header), _compressed(records)], view.genome, folder)
        return {path.name: path.read_bytes() for path in paths}


def cohort_header(genome: Genome, about: dict[str, Any], names: list[str], ploidy: int) -> bytes:
    """Compressed."""
    return _blocks(_header(genome, about, names, {"cnvscale_assumed_ploidy": ploidy}))


def _cells(view: SitesView) -> tuple[Ints, list[str], list[str]]:
    """The distinct cells, each as its genotype and as all its fields; and which each site and sample has."""
    table, gain = view.genotypes.T, np.broadcast_to(is_gain(view.sites)[:, None], view.genotypes.shape[::-1])
    percent = np.rint(table["fraction"].astype(float) * 100)
    columns = [
        np.ravel(values).astype(np.int64) for values in (*(table[name] for name in _COHORT_FIELDS), percent, gain)
    ]
    first, which = distinct_rows(columns)
    alleles, cells = [], []
    for copies, changed, normal, quality, splits, pairs, share, is_dup in zip(
        *(c[first].tolist() for c in columns), strict=True
    ):
        alleles.append(_no_genotype(normal) if copies < 0 else genotype(changed, normal, bool(is_dup)))
        numbers = ".:.:." if copies < 0 else f"{copies}:{quality}:{share / 100:.2f}"
        cells.append(f"{alleles[-1]}:{numbers}:{splits}:{pairs}")
    return which.reshape(table.shape), alleles, cells


def cohort_part(view: SitesView, wanted: set[tuple[int, int]]) -> bytes:
    """Those of the sites' records whose flat position and number are wanted, compressed."""
    (carried, known), (which, *texts) = allele_counts(view.genotypes, view.sites), _cells(view)
    frequency, (alleles, cells) = quotient(carried, known), (np.array(each, object) for each in texts)

    def own() -> Iterator[tuple[dict[str, Any], str, str]]:
        for i, kind in enumerate(view.sites["kind"].tolist()):
            info = {"AC": int(carried[i]), "AN": int(known[i]), "AF": f"{frequency[i]:.4g}"}
            of_breakends = "\t".join(["GT", *alleles[which[i]].tolist()]) if kind == DISPERSED else ""
            yield info, "\t".join(["GT:CN:CNQ:CF:SR:PE", *cells[which[i]].tolist()]), of_breakends

    return _compressed(record for record in _records(view.sites, view.numbers, view, own()) if record[:2] in wanted)
