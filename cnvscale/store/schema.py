"""Every array of the store, declared once."""

from typing import Any, NamedTuple

FORMAT = 2


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    dtype: str
    fill: Any  # what plain zarr reads where a chunk is missing
    meaning: str


def _along(dimensions: str, **columns: tuple[str, Any, str]) -> dict[str, Variable]:
    return {name: Variable(tuple(dimensions.split()), *about) for name, about in columns.items()}


_NAN = float("nan")

ROOT = _along(
    "contig",
    contig_name=("str", "", "The contig's name"),
    contig_length=("i8", -1, "Its length in bp"),
    contig_offset=("i8", -1, "Its first bin"),
    contig_origin=("i8", -1, "Where that bin starts; 0 except in some count tables"),
    contig_window=("i8", -1, "Its first window"),
) | _along(
    "sample",
    sample_name=("str", "", "The name of a sample that was called"),
    sample_scan=("str", "", "The group of its scan"),
    sample_alleles=("str", "", "The group of the alleles that it was called with; empty if none"),
    sample_result=("str", "", "The group of its result"),
)

REFERENCE = _along(
    "bin",
    bin_gc=("u1", 255, "GC in percent; 255 in gaps"),
    bin_mappability=("u1", 100, "Mappability in percent; only with count tables"),
)

SCAN = (
    _along(
        "bin",
        reads=("i4", -1, "Reads whose middle lies in the bin; -1 if not known"),
        ambiguous_reads=("i4", -1, "Those of them with a MAPQ under min_mapq"),
        mapq_sum=("i4", -1, "The sum of their MAPQ, each capped at 60; -1 for counts"),
    )
    | _along("tile", tile_reads=("i8", -1, "The tile's reads"), tile_junctions=("i8", -1, "Its rows of junction"))
    | _along(
        "contig",
        contig_has_reads=("bool", False, "Whether any read counts on the contig"),
        contig_md5=("str", "", "The M5 in the header of the alignments; only if it has any"),
        contig_witnesses=("str", "", "A few START-END:TEXT, with a read's bases or a CRAM slice's MD5; only if any"),
    )
    | _along("read_group", faces_outward=("bool", False, "Whether the group's pairs face outward"))
    | _along("read_group insert", insert_pairs=("i8", -1, "Pairs by insert size; in steps of 8 bp if outward"))
    | _along(
        "junction",
        junction_here=("i8", -1, "Flat position at which a read leaves the reference"),
        junction_there=("i8", -1, "Where its other part or its mate does; 0 for a clip"),
        junction_kind=("u1", 255, "0: split read; 1: discordant pair; 2: clipped read"),
        junction_side=("u1", 255, "0 if the aligned bases lie to the left of `here`, else 1"),
        junction_other_side=("u1", 255, "The same for `there`"),
        junction_size=("u2", 0, "Bases that fit both ends of a split; a pair's insert, or 65,535"),
        junction_group=("u2", 0, "A pair's read group"),
        junction_fragment=("u2", 0, "The same for the reads of one fragment"),
    )
)

ALLELES = (
    _along("bin", mismatches=("i4", -1, "Counted bases that differ from the reference; only from a scan"))
    | _along("tile", tile_snps=("i8", -1, "The tile's rows of snp"))
    | _along(
        "snp",
        snp_contig=("i4", -1, "The contig's index"),
        snp_position=("i4", -1, "The position on it, 0-based"),
        snp_ref=("u2", 0, "Reads with the reference's base; all three are scaled down together above 65,535"),
        snp_alt=("u2", 0, "Reads with the commonest other base"),
        snp_other=("u2", 0, "Reads with the remaining two"),
    )
)

RESULT = (
    _along(
        "window",
        window_ratio=("f2", _NAN, "Corrected depth over that of the normal copy number; NaN where masked"),
        window_spread=("f2", _NAN, "Its standard error"),
    )
    | _along(
        "segment",
        segment_contig=("i4", -1, "The contig's index"),
        segment_start=("i8", -1, "The start on it, 0-based"),
        segment_end=("i8", -1, "The end"),
        segment_copies=("i4", -1, "The copy number; -1 where there is no data"),
        segment_minor=("i4", -1, "The copies from the parent who gave fewer; -1 if not known"),
        segment_normal_copies=("u1", 0, "The normal copy number"),
        segment_fraction=("f4", _NAN, "The share of the cells that have these copies"),
        segment_origin=("u1", 0, "0: not known; 1: germline; 2: somatic"),
        segment_quality=("f4", _NAN, "The QUAL of the call that it is part of"),
        segment_ratio=("f4", _NAN, "The depth ratio"),
        segment_bins=("i8", -1, "Usable bins"),
    )
    | _along(
        "call",
        call_contig=("i4", -1, "The contig's index"),
        call_start=("i8", -1, "The start on it, 0-based"),
        call_end=("i8", -1, "The end"),
        call_kind=("u1", 255, "0: deletion; 1: gain of unknown place; 2: tandem; 3: dispersed"),
        call_quality=("f4", _NAN, "QUAL"),
        call_filters=(
            "u2",
            1,
            "0 for PASS, else the sum of LowQual 1, Ambiguous 2, NoReads 16, AltContig 32, "
            "Insertion 64 and NoPairs 128",
        ),
        call_sources=("u1", 0, "A bit for each of the VCF's SOURCES, in the order of its header"),
        call_precise=("bool", False, "Whether reads give both ends to the base"),
        call_site=("i8", -1, "Flat position at which a dispersed copy lies"),
        call_inverted=("bool", False, "Whether that copy is inverted"),
        call_splits=("i4", -1, "Fragments with a split read across a junction"),
        call_pairs=("i4", -1, "Discordant pairs across a junction"),
        call_clips=("i4", -1, "Clipped reads that placed an end"),
        call_fragments=("i4", -1, "Distinct fragments across the junctions"),
        call_ratio=("f4", _NAN, "The depth ratio"),
        call_error=("f4", _NAN, "Its standard error"),
        call_background=("f4", _NAN, "The depth ratio of the segment or event around it"),
        call_change=("f4", _NAN, "Mean copies per cell gained against that background"),
        call_change_error=("f4", _NAN, "Its standard error"),
        call_ambiguous=("f4", _NAN, "Share of the bins whose reads map ambiguously"),
        call_normal_copies=("u1", 0, "The normal copy number"),
        call_copies=("i4", -1, "The copy number"),
        call_exact_copies=("f4", _NAN, "The same before rounding"),
        call_changed_copies=("i4", -1, "Copies gained or lost against the background"),
        call_copy_quality=("u1", 0, "Phred-scaled confidence in the copy number"),
        call_fraction=("f4", _NAN, "The share of the cells that carry it"),
        call_origin=("u1", 0, "As for a segment"),
    )
    | _along(
        "call bound",
        call_start_range=("i4", 0, "The 95% interval of the start, relative to it"),
        call_end_range=("i4", 0, "The same for the end"),
    )
    | _along("run bound", homozygous_run=("i8", -1, "Flat intervals of homozygosity"))
    | _along("mask bound", masked_bins=("i8", -1, "Intervals of bins that were excluded or not sequenced"))
    | _along("contig", contig_copies=("u1", 0, "The normal copy number; 0 where the contig is not called"))
    | _along("gc", gc_reads=("f4", _NAN, "Reads per bin at the autosomes' copy number, by GC percent"))
    | _along("knot", trend_bin=("f8", _NAN, "A knot of the smooth trend"), trend_factor=("f8", _NAN, "The trend there"))
)

PANEL = _along(
    "cell",
    cell_shared=("f4", _NAN, "The bias that most members have, on the scale of root depth"),
    cell_excess=("f4", _NAN, "How much more variance than elsewhere they leave unexplained"),
    cell_sequenced=("bool", False, "Whether some member has reads here"),
) | _along("cell member", cell_members=("i1", 0, "What each member has beyond the shared bias"))

COHORT = (
    _along("sample", sample_name=("str", "", "The samples that were called together"))
    | _along(
        "site",
        site_contig=("str", "", "The site's contig"),
        site_start=("i8", -1, "Its start, 0-based"),
        site_end=("i8", -1, "Its end"),
        site_type=("str", "", "DEL or DUP"),
    )
    | _along(
        "site sample",
        copy_number=("i2", -1, "The copy number; -1 if not known"),
        copy_number_quality=("u1", 0, "Its Phred-scaled confidence"),
        changed_copies=("i2", -1, "Copies that the site's allele adds or takes; 0 if the sample lacks it"),
        normal_copies=("u1", 0, "The sample's normal copy number there"),
        cell_fraction=("f2", _NAN, "The share of the cells that carry it"),
    )
)

NORMALISED = _along(
    "bin",
    expected_reads=("f4", _NAN, "Reads that the autosomes' copy number would give; NaN where masked"),
    depth_ratio=("f4", _NAN, "Reads over those"),
    depth_spread=("f4", _NAN, "Its standard error"),
)

# By the path of the group, in which KEY names its content.
GROUPS = {
    "/": ROOT,
    "references/KEY": REFERENCE,
    "scans/KEY": SCAN,
    "alleles/KEY": ALLELES,
    "results/KEY": RESULT,
    "panels/KEY": PANEL,
    "cohort": COHORT,
    "not stored": NORMALISED,
}
VARIABLES = {name: variable for group in reversed(GROUPS.values()) for name, variable in group.items()}

SAMPLE_TRACKS = ("reads", "ambiguous_reads", "mapq_sum")
