"""Errors on real noise, real variants and a real tumour, from the public data sets."""

import statistics
import sys
from functools import cache

import numpy as np
import pandas as pd
import score
import score_person
from accuracy import LEFT_OUT, call_bam, print_calibration, rated_calls, score_each
from common import PEOPLE, Absent, print_table

import cnvscale

COMMON_DELETION = "chr1:72301001-72345000"
FIRST, SECOND = (f"binned/ichorcna/{name}.ctDNA.reads.wig" for name in ("MBC_315", "MBC_315_T2"))


def call_planted(data, tables, left_out):
    """One run for each table. What `score` counts as false is unplanted: some of it is the person's own."""
    scores, tumours = [], 0
    for table in tables:
        results = cnvscale.call(table, out=(out := data.fresh("planted")), combined_without=left_out)
        scores += score_each(results, data.planted(), out)
        tumours += sum(row["tumour"] == "yes" for row in results.measures)
    found, missed, unplanted = ([s[name] for s in scores] for name in ("found", "missed", "false"))
    return {
        "recall": score.ratio(sum(found), sum(found) + sum(missed)),
        "unplanted calls a person: median": statistics.median(unplanted),
        "most": max(unplanted),
        "tumours declared": tumours,
    }


@cache
def together(data, left_out):
    return call_planted(data, [data.planted() / "depth.tsv.gz"], left_out)


@cache
def alone(data, left_out):
    table = pd.read_csv(data.planted() / "depth.tsv.gz", sep="\t")
    paths = [data.planted() / f"{name}.tsv" for name in table.columns[3:]]
    for path in paths:
        if not path.exists():
            table[[*table.columns[:3], path.stem]].to_csv(path, sep="\t", index=False)
    return call_planted(data, paths, left_out)


def call_person(data, left_out):
    """The results, the PASS calls, and the true deletions and insertions."""
    folder = data.person()
    truth = score_person.read_truth(folder / "30x.truth.tsv")
    return *call_bam(data, folder / "30x.bam", combined_without=left_out), truth


def person_score(data, left_out):
    _, calls, truth = call_person(data, left_out)
    return score_person.score(*truth, calls)


def tumour(data, left_out, wig=None):
    """Of MBC_315's first time point, unless a mixture is given."""
    gc, mappability = (data.public_file(f"binned/ichorcna/{name}_hg19_1000kb.wig") for name in ("gc", "map"))
    options = {"gc": gc, "mappability": mappability, "tumour": True, "combined_without": left_out}
    (row,) = cnvscale.call(wig or data.public_file(FIRST), out=data.fresh("tumour"), **options).measures
    return {
        "purity": "not estimable" if row["purity"] is None else row["purity"],
        "at least": row["purity_low"],
        "at most": row["purity_high"],
        "PASS calls": row["deletions"] + row["duplications"],
    }


def print_rows(title, label, rows):
    """`rows` has a dictionary of figures for each row's label."""
    print_table(title, [label, *next(iter(rows.values()))], [[name, *row.values()] for name, row in rows.items()])


def planted(data):
    rows = {"together": together(data, None), "each alone": alone(data, None)}
    print_rows(f"Events planted in 18 real people, seed {data.seed}", "called", rows)


def common_deletion(data):
    """In the people as they are, since a planted event may cover it."""
    found = cnvscale.call(data.public_file(PEOPLE), out=data.fresh("people")).genotype(COMMON_DELETION)
    rows = [
        [copies, len(own), float(own["depth_ratio"].min()), float(own["depth_ratio"].max())]
        for copies, own in found.groupby("copy_number", dropna=False)
    ]
    print_table(f"Genotypes at {COMMON_DELETION}", ["copies", "people", "depth ratio: least", "greatest"], rows)


def person(data):
    print_rows(f"Real people's variants, seed {data.seed}", "suite", {"`person`": person_score(data, None)})


def dilution(data):
    """Reads are drawn from both time points, so that each mixture has about as many as the first."""
    lines = [data.public_file(name).read_text().splitlines() for name in (FIRST, SECOND)]
    is_header = [line.startswith("fixedStep") for line in lines[0]]
    first, second = (np.where(is_header, "0", own).astype(float).astype(int) for own in lines)
    rng, wig, rows = np.random.default_rng(data.seed), data.fresh("mixture") / "mixture.wig", {}
    for share in 1, 0.8, 0.6, 0.4, 0.2, 0:
        reads = rng.binomial(first, share) + rng.binomial(second, (1 - share) * first.sum() / second.sum())
        wig.write_text("\n".join(np.where(is_header, lines[0], reads.astype(str))) + "\n")
        rows[share] = tumour(data, None, wig)
    print_rows(f"MBC_315 mixed into its second time point, seed {data.seed}", "share of the first", rows)


def calibration(data):
    """As in `score_person`, calls under its floor and gains near an insertion are neither right nor wrong."""
    results, _, (deletions, insertions) = call_person(data, None)
    judged = [
        (quality, any(score_person.same(event, call) for event in deletions))
        for quality, call in rated_calls(results)
        if call.size >= score_person.FLOOR and not any(map(call.overlap, insertions))
    ]
    print_calibration(f"QUAL on `person`, seed {data.seed}", judged)


def ablation(data):
    sets = {"Planted, together": together, "Planted, each alone": alone, "`person`": person_score, "MBC_315": tumour}
    for title, figures in sets.items():
        try:
            rows = {left_out or "nothing": figures(data, left_out) for left_out in LEFT_OUT}
        except Absent as absent:
            print(f"skipping {title}: {absent}", file=sys.stderr)
        else:
            print_rows(f"{title}, without each step, seed {data.seed}", "left out", rows)


PARTS = [planted, common_deletion, person, dilution, calibration, ablation]
