"""Errors against the planted truth."""

import itertools
import math
import statistics
import subprocess

import pysam
import score
from common import YARDSTICK, print_table
from support import repeat_masked

import cnvscale
from cnvscale.simulate.sample import write_fasta

TUMOURS = [f"{depth}x_p{purity}" for depth in (20, 30, 40) for purity in (20, 40, 60, 80)]
SAMPLES = [
    *(("low", name) for name in ("02x", "06x", "10x")),
    *(("purity", name) for name in (*TUMOURS, "null_02x", "null_32x")),
    *(("germline", name) for name in ("30x", "05x")),
]
LEFT_OUT = None, "classes", "otsu", "ocsvm", "viterbi", "junctions"


def call_bam(data, bam, **settings):
    """The results and the PASS calls. The store is kept, so only the first method reads the BAM."""
    out = data.root / "results" / bam.relative_to(data.root).with_suffix("")
    results = cnvscale.call(bam, reference=bam.parent / "ref.fa", out=out, forget="all", **settings)
    return results, score.read_calls(out / "sample.cnv.vcf.gz")


def called(data, suite, name, **settings):
    """The results, the truth and the PASS calls."""
    folder = data.suite(suite)
    results, calls = call_bam(data, folder / f"{name}.bam", **settings)
    return results, score.read_truth(folder / f"{name}.truth.tsv"), calls


def score_each(results, folder, out):
    """Each sample's calls in `out` against its truth in `folder`."""
    return [
        score.score(score.read_truth(folder / f"{name}.truth.tsv"), score.read_calls(out / f"{name}.cnv.vcf.gz"))
        for name in results.samples
    ]


def scored(data, suite, name, **settings):
    return score.score(*called(data, suite, name, **settings)[1:])


def matches(first, second):
    return first.overlap(second) >= 0.5 * max(first.size, second.size)


def combined(data):
    rows = []
    for suite, name in SAMPLES:
        results, truth, calls = called(data, suite, name)
        s = score.score(truth, calls)
        errors = [abs(t.start - c.start) + abs(t.end - c.end) for t in truth for c in calls if matches(t, c)]
        row = [score.ratio(s["found"], s["found"] + s[other]) for other in ("missed", "false")]
        row += [s["event_f1"], s["base_f1"], round(statistics.mean(errors) / 2) if errors else None]
        row += [s["within_10bp"], s["duplication_type"], s["copy_number"], results.measures[0]["purity"]]
        rows.append([f"`{suite}/{name}`", len(calls), *row])
    header = "sample,PASS calls,sensitivity,precision,event F1,base F1,boundary bias (bp),within 10 bp,type,CN,purity"
    print_table(f"The default method, seed {data.seed}", header.split(","), rows)


def papers(data):
    rows = []
    for name in "02x", "06x", "10x":
        both = (scored(data, "low", name, method="otsu", otsu_suppression=on)["base_f1"] for on in (True, False))
        rows.append([f"`low/{name}`", *both])
    print_table(f"`--method otsu`, seed {data.seed}", ["sample", "base F1", "without extreme value suppression"], rows)
    scores = [scored(data, "purity", name, method="mscnv")["event_f1"] for name in TUMOURS]
    row = [statistics.median(scores), min(scores), max(scores)]
    print_table(f"`--method mscnv` on `purity`, seed {data.seed}", ["median event F1", "least", "greatest"], [row])


def mapq_filter(data):
    folder, fields = data.suite("germline"), ("found", "missed", "false", "event_f1")
    truth, bams = (
        score.read_truth(folder / "30x.truth.tsv"),
        {"all": folder / "30x.bam", "MAPQ 20 and up": data.filtered()},
    )
    rows = [[reads, *map(score.score(truth, call_bam(data, bam)[1]).get, fields)] for reads, bam in bams.items()]
    print_table(f"`germline/30x` after a MAPQ filter, seed {data.seed}", ["reads", *fields], rows)


def masked_reference(data):
    folder, fields = data.suite("germline"), ("found", "missed", "false", "event_f1")
    truth, rows = score.read_truth(folder / "30x.truth.tsv"), []
    for share in 0, 0.4:
        out = data.fresh("masked")
        with pysam.FastaFile(str(folder / "ref.fa")) as fasta:
            genome = {name: fasta.fetch(name).encode() for name in fasta.references}
        write_fasta(repeat_masked(genome, share, data.seed), out / "ref.fa")
        cnvscale.call(folder / "30x.bam", reference=out / "ref.fa", out=out)
        rows.append([f"{share:.0%}", *map(score.score(truth, score.read_calls(out / "sample.cnv.vcf.gz")).get, fields)])
    print_table(f"`germline/30x` with a FASTA masked in 300 bp pieces, seed {data.seed}", ["masked", *fields], rows)


def ablation(data):
    chosen = [("low", "02x"), ("purity", "20x_p20"), ("purity", "30x_p60"), ("germline", "05x"), ("germline", "30x")]
    rows = [
        [left_out or "nothing", *(scored(data, *sample, combined_without=left_out)["event_f1"] for sample in chosen)]
        for left_out in LEFT_OUT
    ]
    print_table(f"Event F1 without each step, seed {data.seed}", ["left out", *(f"`{a}/{b}`" for a, b in chosen)], rows)


def rated_calls(results):
    """The calls that no filter but LowQual marks, each after its QUAL."""
    return [
        (call.quality, score.Interval(call.contig, call.start, call.end, call.type == "DUP"))
        for call in results.calls.query("filter in ['PASS', 'LowQual']").itertuples()
    ]


def print_calibration(title, judged):
    """From each call's QUAL and whether it is right."""
    rows = []
    for low, high in itertools.pairwise((0, 2, 5, 10, 20, math.inf)):
        among = [(quality, right) for quality, right in judged if low <= quality < high]
        claimed, wrong = sum(10 ** (-quality / 10) for quality, _ in among), sum(not right for _, right in among)
        rows.append([f"{low} to {high}" if high < math.inf else f"{low} and up", len(among), round(claimed, 2), wrong])
    print_table(title, ["QUAL", "calls", "errors, as QUAL claims", "as measured"], rows)


def calibration(data):
    """A call is right if it matches an event, whatever its size."""
    judged = []
    for suite, name in SAMPLES:
        results, truth, _ = called(data, suite, name)
        judged += [(quality, any(matches(call, event) for event in truth)) for quality, call in rated_calls(results)]
    print_calibration(f"QUAL, seed {data.seed}", judged)


def overlap_density(data):
    """MSCNV's score: a method's mean overlap with the others, times that over its number of calls."""
    folder, out = data.suite("germline"), data.fresh("delly")
    subprocess.run([YARDSTICK / "peer.sh", "delly", folder / "ref.fa", folder / "30x.bam", out], check=True)
    calls = {method: called(data, "germline", "30x", method=method)[2] for method in ("combined", "otsu", "mscnv")}
    calls["Delly `call`"] = score.read_calls(out / "calls.tsv")
    truth, rows = score.read_truth(folder / "30x.truth.tsv"), []
    for method, own in calls.items():
        others = [theirs for name, theirs in calls.items() if name != method]
        mean = statistics.mean(sum(any(matches(a, b) for b in theirs) for a in own) for theirs in others)
        rows.append([method, len(own), round(mean**2 / len(own), 1), score.score(truth, own)["event_f1"]])
    print_table(
        f"`germline/30x` by method, seed {data.seed}", ["method", "calls", "overlap density score", "event F1"], rows
    )


def other_libraries(data):
    score.FLOOR = 0
    fields = "found", "missed", "false", "event_f1", "within_10bp", "copy_number"
    rows = [[f"`{name}`", *map(scored(data, name, name).get, fields)] for name in ("small", "clipped", "deep")]
    score.FLOOR = 1000
    print_table(f"Further suites, calls of every size counted, seed {data.seed}", ["suite", *fields], rows)


def cohort(data):
    folder, out = data.suite("cohort"), data.fresh("cohort")
    results = cnvscale.call(sorted(folder.glob("*.bam")), reference=folder / "ref.fa", out=out)
    scores = score_each(results, folder, out)
    sexes = sum(row["sex"] == ("female", "male")[int(row["sample"][1:]) % 2] for row in results.measures)
    row = [*(statistics.mean(s[name] for s in scores) for name in ("event_f1", "copy_number")), f"{sexes} of 20"]
    print_table(f"`cohort`, in one command, seed {data.seed}", ["mean event F1", "mean CN", "sexes right"], [row])


PARTS = [
    combined,
    papers,
    mapq_filter,
    masked_reference,
    ablation,
    calibration,
    overlap_density,
    other_libraries,
    cohort,
]
