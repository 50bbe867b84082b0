"""A cohort's life: merged from jobs, added to, renamed and removed from, with options that stay."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pysam
import pytest
import xarray as xr
from counts import MB, Sample
from support import all_records, command, contents, make_genome, make_sample, passing, records

import cnvscale
from cnvscale import CnvscaleError
from cnvscale.pipeline import amend, joint, update, write_cohort
from cnvscale.simulate.sample import Event

COMMON, RARE = Event("chr1", 50_000, 60_000, "deletion"), Event("chr2", 30_000, 38_000, "tandem")
COPIED = Event("chr2", 90_000, 96_000, "dispersed", site=("chr1", 20_000))
OWN = Event("chr1", 150_000, 157_000, "deletion")
NAMES = [f"p{i}" for i in range(8)]


@pytest.fixture(scope="module")
def people(tmp_path_factory, client):
    """Eight, called in one command; and the first seven."""
    folder = tmp_path_factory.mktemp("people")
    genome, fasta = make_genome(folder, {"chr1": 200_000, "chr2": 120_000})
    events = [[COMMON] * (i % 2) + [RARE] * (i == 2) + [COPIED] * (i < 3) + [OWN] * (i == 7) for i in range(8)]
    bams = [make_sample(folder / f"p{i}.bam", genome, own, seed=i) for i, own in enumerate(events)]
    for name, given in ("all", bams), ("seven", bams[:7]):
        cnvscale.call(given, reference=fasta, out=folder / name, client=client)
    return SimpleNamespace(genome=genome, fasta=fasta, bams=bams, all=folder / "all", seven=folder / "seven")


def cohort_of(out, name):
    return json.loads((out / f"{name}.run.json").read_text())["cohort"]


def test_jobs_and_a_merge_give_the_records_of_one_command(call, people, tmp_path, work):
    inputs = shutil.copytree(people.fasta.parent, tmp_path / "in", ignore=shutil.ignore_patterns("all", "seven"))
    for i, names in enumerate([NAMES[:2], *([name] for name in NAMES[2:7])]):
        bams = [inputs / f"{name}.bam" for name in names]
        call(bams, inputs / "ref.fa", out=tmp_path / f"job{i}", block_size=50_000 * (i + 1))
    shutil.rmtree(inputs)
    (tmp_path / "sheet.csv").write_text("path\njob0\njob1/\njob2/store.zarr\n")
    jobs, before = [tmp_path / f"job{i}" for i in range(3, 6)], contents(tmp_path / "job0")
    work.forget()
    call([*jobs, people.bams[7]], people.fasta, samples=tmp_path / "sheet.csv", out=tmp_path / "merged")
    assert work.scanned == [0] and contents(tmp_path / "job0") == before
    assert all_records(tmp_path / "merged") == all_records(people.all)
    assert contents(tmp_path / "merged", "*.tsv") == contents(people.all, "*.tsv")
    shutil.rmtree(tmp_path / "job0")
    assert cnvscale.open(tmp_path / "merged").genotype("chr1:50001-60000")["copy_number"].tolist() == [2, 1] * 4


def test_a_merge_takes_the_options_that_its_folders_agree_in(call, people, tmp_path):
    for i, options in enumerate([{"min_size": 7000, "sex": "male"}, {"min_size": 7000}, {}]):
        call(people.bams[i], people.fasta, out=tmp_path / f"job{i}", **options)
    merged = call([tmp_path / "job0", tmp_path / "job1"])
    assert merged.about["settings"]["min_size"] == 7000 and merged.about["reference"] == str(people.fasta)
    assert [sample.sex for sample in merged._samples.values()] == ["male", None]
    with pytest.raises(CnvscaleError, match="were called with different --min-size"):
        call([tmp_path / "job0", tmp_path / "job2"])
    assert call([tmp_path / "job0", tmp_path / "job2"], forget="min-size").about["settings"]["min_size"] == 250


def test_a_folder_that_does_not_fit_fails_alone(call, clean, people, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(cnvscale.SamplesFailedError, match=r"(?s)holds no finished run.*has other contigs or bins"):
        call([people.seven, clean.out, tmp_path / "empty"], people.fasta, out=tmp_path / "out")
    assert all_records(tmp_path / "out") == all_records(people.seven)


def test_partitions_and_batches_change_no_file(call, people, tmp_path, monkeypatch):
    for module, name, value in (
        (amend, "MOST_CELLS", 8),
        (joint, "_CELLS_AT_ONCE", 8),
        (write_cohort, "_SHARES_A_TASK", 3),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(joint, "batches_of", lambda samples, *_: [samples[:3], samples[3:]])
    results = call(people.all, out=tmp_path)
    assert len(list(tmp_path.glob("store.zarr/cohort/copy_number/c/*"))) == len(results.copy_numbers) == 4
    assert all_records(tmp_path) == all_records(people.all)
    for pattern in "cohort.*.tsv", "cohort.seg", "cohort.report.html":
        assert contents(tmp_path, pattern) == contents(people.all, pattern)
    assert [r.id for r in pysam.VariantFile(tmp_path / "cohort.cnv.vcf.gz").fetch("chr1", 0, 30_000)] == [
        "DUP4_3",
        "DUP4_4",
    ]
    stored = xr.open_zarr(tmp_path / "store.zarr", group="cohort", consolidated=False)
    assert stored["copy_number"].values.tolist() == cnvscale.open(people.all).copy_numbers.to_numpy().tolist()


def test_adding_a_sample_calls_that_one_and_renews_the_cohorts_files(call, people, tmp_path, work):
    out = shutil.copytree(people.seven, tmp_path / "out")
    results = call(people.bams[7], out=out)
    assert (work.scanned, work.segmented) == ([0], ["p7"])
    assert contents(out, "p[0-6].*") == contents(people.seven, "p[0-6].*")
    assert results.copy_numbers.to_numpy().tolist() == cnvscale.open(people.all).copy_numbers.to_numpy().tolist()
    assert [cohort_of(out, name)["samples"] for name in ("p0", "p7", "cohort")] == [7, 8, 8]
    assert cohort_of(out, "cohort")["bias"] == cohort_of(out, "p0")["bias"] != cohort_of(people.all, "p0")["bias"]
    assert len((out / "cohort.qc.tsv").read_text().splitlines()) == 9

    added = contents(out, "*.*")
    call(people.bams, out=out)
    assert contents(out, "*.*") == added and work.segmented == ["p7"]
    call(out=out, renew=True)
    assert contents(out, "*.*") == contents(people.all, "*.*")


def test_all_is_renewed_when_the_cohort_doubles_or_can_learn_a_bias(call, people, tmp_path):
    sizes = []
    for bam in people.bams[:6]:
        call(bam, people.fasta, out=tmp_path)
        sizes.append(cohort_of(tmp_path, "p0")["samples"])
    assert sizes == [1, 2, 2, 4, 5, 5] and cohort_of(tmp_path, "p5")["bias"] != "none"


def test_a_sample_that_had_failed_makes_the_cohort_whole(call, people, tmp_path):
    late = tmp_path / "p7.bam"
    with pytest.raises(cnvscale.SamplesFailedError):
        call([people.seven, late], out=tmp_path / "out")
    for ending in ".bam", ".bam.bai":
        shutil.copy(people.bams[7].with_suffix(ending), late.with_suffix(ending))
    call([people.seven, late], out=tmp_path / "out")
    assert all_records(tmp_path / "out") == all_records(people.all)


def test_a_removed_sample_leaves_nothing_behind(client, people, tmp_path):
    out = shutil.copytree(people.all, tmp_path / "out")
    (out / "p7.notes.txt").write_text("mine")
    with pytest.raises(CnvscaleError, match="holds no sample named 'p9'"):
        cnvscale.remove(out, ["p7", "p9"], client=client)
    done = command("remove", out, "p7")
    assert done.returncode == 0 and "7 called sample(s) remain" in done.stdout
    (out / "p7.notes.txt").unlink()
    assert contents(out) == contents(people.seven)
    assert cnvscale.remove(out, NAMES[1:7], client=client).samples == ["p0"] and not list(out.glob("**/cohort*"))
    assert cnvscale.remove(out, "p0", client=client).samples == [] and [path.name for path in out.iterdir()] == [
        "store.zarr"
    ]
    assert cnvscale.status(out) == [] and not list(out.glob("store.zarr/scans/*/*"))


def test_failed_samples_are_removed_and_a_normal_is_not(call, client, people, tmp_path):
    shallow = make_sample(tmp_path / "shallow.bam", people.genome, coverage=0.01)
    rows = f"{people.bams[0]},T,N\n{people.bams[1]},N,\n{shallow},,\nnone.bam,gone,\n"
    (tmp_path / "sheet.csv").write_text("path,name,normal\n" + rows)
    with pytest.raises(cnvscale.SamplesFailedError) as failed:
        call(samples=tmp_path / "sheet.csv", reference=people.fasta, out=(out := tmp_path / "out"))
    assert set(failed.value.failures) == {"shallow", "gone"}
    with pytest.raises(CnvscaleError, match="N is the normal of T"):
        cnvscale.remove(out, "N", client=client)
    cnvscale.remove(out, ["shallow", "gone"], client=client)
    assert [(row["sample"], row["state"]) for row in cnvscale.status(out)] == [("N", "called"), ("T", "called")]


def test_the_same_file_under_a_new_name_is_a_rename(call, people, tmp_path, work):
    def as_named(*rows):
        (sheet := tmp_path / "sheet.csv").write_text(
            "path,name\n" + "".join(f"{people.bams[i]},{name}\n" for i, name in rows)
        )
        return call(samples=sheet, out=out)

    out = shutil.copytree(people.all, tmp_path / "out")
    assert as_named((7, "q")).samples == [*NAMES[:7], "q"] and not list(out.glob("p7.*"))
    assert records(out / "q.cnv.vcf.gz") == records(people.all / "p7.cnv.vcf.gz")
    assert call(people.bams[7], out=out).samples[-1] == "q"
    as_named((0, "p1"), (1, "p0"))
    assert records(out / "p0.cnv.vcf.gz") == records(people.all / "p1.cnv.vcf.gz")
    assert not work.scanned and not work.segmented
    for rows, cause in ([(2, "a"), (2, "b")], "are the same data"), ([(2, "p3")], "'p3' is another sample"):
        with pytest.raises(CnvscaleError, match=cause):
            as_named(*rows)


def test_options_stay_until_they_are_given_again_or_forgotten(call, tmp_path, caplog, work):
    rng, lengths, files = np.random.default_rng(0), {"chr1": 60 * MB, "chr2": 40 * MB}, tmp_path / "files"
    gc, mappability = rng.integers(35, 55, 2000), rng.integers(80, 101, 2000)
    bins = [f"{contig}\t{at}\t{at + 50_000}" for contig, length in lengths.items() for at in range(0, length, 50_000)]

    def table(folder, name, values):
        rows = "".join(f"{where}\t{value}\n" for where, value in zip(bins, values, strict=True))
        (folder / f"{name}.tsv").write_text(f"contig\tstart\tend\t{name}\n{rows}")
        return folder / f"{name}.tsv"

    def person(name):
        copies = np.concatenate(
            list(Sample(name, lengths=lengths).add(-1, "chr1", 10, 14).add(-1, "chr2", 5, 9).copies.values())
        )
        return table(tmp_path, name, rng.poisson(copies * gc * mappability))

    files.mkdir()
    (files / "exclude.bed").write_text("chr2\t4000000\t10000000\n")
    (files / "genes.bed").write_text("chr1\t11000000\t12000000\tLOST\n")
    tracks = {"gc": table(files, "gc", gc), "mappability": table(files, "mappability", mappability)}
    options = tracks | {"ploidy": 4, "exclude": files / "exclude.bed", "genes": files / "genes.bed"}
    call([person(f"n{i}") for i in range(5)], out=files / "panel", **tracks)
    people = [person(name) for name in "abc"]
    call(people, out=tmp_path / "joint", panel=files / "panel", **options)
    call(people[:2], out=(out := tmp_path / "out"), panel=files / "panel", **options)
    shutil.rmtree(files)
    before = contents(out, "[ab].*")
    work.forget()
    results = call(people[2], out=out)
    assert work.segmented == ["c"] and contents(out, "[ab].*") == before
    assert records(out / "c.cnv.vcf.gz") == records(tmp_path / "joint/c.cnv.vcf.gz")
    assert passing(results, "c")[["copy_number", "genes"]].to_numpy().tolist() == [[2, "LOST"]]
    assert all(f"--{name} " in caplog.text for name in [*options, "panel"]) and "--forget NAME" in caplog.text
    results = call(out=out, ploidy=2, forget=["--exclude", "genes"])
    assert passing(results, "a")[["copy_number", "genes"]].to_numpy().tolist() == [[1, ""], [1, ""]]
    with pytest.raises(CnvscaleError, match="did you mean exclude"):
        call(out=out, forget="exclud")


def test_the_options_of_a_run_that_called_nothing_do_not_stay(call, people, tmp_path):
    with pytest.raises(CnvscaleError, match="too few"):
        call(people.bams[1], people.fasta, out=tmp_path, exclude=["chr1", "chr2"])
    first = call(out=tmp_path)
    with pytest.raises(CnvscaleError, match="too few"):
        call(out=tmp_path, exclude=["chr1", "chr2"])
    assert len(passing(call(out=tmp_path, min_size=7000))) == 1
    with pytest.raises(CnvscaleError, match="a later run has replaced these results"):
        _ = first.calls


def test_what_was_said_of_a_sample_stays_with_it(call, people, tmp_path, caplog):
    def stated(**options):
        sample = call(people.bams[0], people.fasta, out=tmp_path, **options)._samples["p0"]
        return sample.normal, sample.purity

    assert stated(normal=people.bams[1], purity=0.6) == stated() == ("p1", 0.6)
    assert "p0: keeps --purity 0.6 --normal p1" in caplog.text
    assert stated(forget="normal") == (None, 0.6) and stated(forget="all") == (None, None)


def test_an_input_that_cannot_be_used_never_costs_a_stored_sample(call, people, tmp_path):
    out = shutil.copytree(people.seven, tmp_path / "out")
    rows = f"archived.bam,p0,\n{people.bams[1]},p1,typo.bam\n{people.bams[7]},p7,\n"
    (tmp_path / "sheet.csv").write_text("path,name,normal\n" + rows)
    with pytest.raises(cnvscale.SamplesFailedError) as failed:
        call(samples=tmp_path / "sheet.csv", out=out)
    assert set(failed.value.failures) == {
        str(path) for path in (tmp_path / "archived.bam", tmp_path / "typo.bam", people.bams[1])
    }
    assert cnvscale.open(out).samples == NAMES and contents(out, "p[0-6].*") == contents(people.seven, "p[0-6].*")


def test_a_removed_sample_leaves_no_evidence_in_a_small_cohort(call, client, people, tmp_path):
    (genes := tmp_path / "genes.bed").write_text("chr1\t50000\t51000\tG\n")
    call(people.bams[:3], people.fasta, out=tmp_path / "three", genes=genes)
    for given, options in (people.bams[:3], {}), (people.bams[3], {}), ((), {"genes": genes}):
        call(given, people.fasta, out=tmp_path / "out", **options)
    cnvscale.remove(tmp_path / "out", "p3", client=client)
    assert contents(tmp_path / "out", "*.*") == contents(tmp_path / "three", "*.*")


def test_a_tumours_ploidy_never_passes_to_or_from_the_others(call, client, people, tmp_path):
    call(people.bams[1], people.fasta, normal=people.bams[0], ploidy=3.2, out=tmp_path)
    assert call(people.bams[0], normal=people.bams[1], out=tmp_path).qc["tumour"].tolist() == ["yes", "no"]
    assert cnvscale.remove(tmp_path, "p0", client=client).qc["ploidy"].item() == 2
    call(out=tmp_path, ploidy=4)
    with pytest.raises(CnvscaleError, match="keeps --ploidy 4"):
        call(people.bams[2], tumour=True, out=tmp_path)


def test_a_failed_sample_holds_up_neither_the_bias_model_nor_later_runs(call, people, tmp_path):
    shallow, out = make_sample(tmp_path / "shallow.bam", people.genome, coverage=0.01), tmp_path / "out"
    with pytest.raises(cnvscale.SamplesFailedError):
        call([*people.bams[:4], shallow], people.fasta, out=out)
    results = call(people.bams[4], out=out)
    assert list(results.failures) == ["shallow"] and cohort_of(out, "p0")["bias"] != "none"


def test_a_merge_joins_what_its_folders_say_of_a_sample_in_any_order(call, people, tmp_path):
    call(people.bams[1], people.fasta, out=tmp_path / "alone", min_size=7000)
    call(people.bams[1], people.fasta, normal=people.bams[0], out=tmp_path / "pair", min_size=7000)
    shutil.copytree(tmp_path / "alone/store.zarr", tmp_path / "staged.zarr")
    (tmp_path / "sheet.csv").write_text("path,name\npair,p1\n")
    with pytest.raises(CnvscaleError, match="give a smaller --bin-size"):
        call(tmp_path / "pair", out=tmp_path / "out", method="otsu", bin_size=10**7)
    for results in (
        call([tmp_path / "staged.zarr", tmp_path / "pair"], out=tmp_path / "out"),
        call([tmp_path / "pair", tmp_path / "alone"]),
        call(samples=tmp_path / "sheet.csv"),
    ):
        assert results.qc["tumour"].tolist() == ["no", "yes"] and results.about["settings"]["min_size"] == 7000


def test_a_moved_file_keeps_its_name_and_alignments_keep_a_reference(call, people, tmp_path):
    (tmp_path / "sheet.csv").write_text(f"path,name\n{people.bams[0]},mine\n")
    call(samples=tmp_path / "sheet.csv", reference=people.fasta, out=(out := tmp_path / "out"))
    (out / "mine.cnv.vcf.gz.csi").write_text("an index of the user's own")
    for ending in ".bam", ".bam.bai":
        shutil.copy(people.bams[0].with_suffix(ending), tmp_path / f"moved{ending}")
    assert call(tmp_path / "moved.bam", out=out).samples == ["mine"]
    with pytest.raises(CnvscaleError, match="no reference was given"):
        call(out=out, forget="all")


def test_what_a_killed_run_left_does_not_stop_another_command(call, client, people, tmp_path, monkeypatch):
    call(people.bams[:2], people.fasta, out=tmp_path)
    for stage, attempt in (
        ("stage_outputs", lambda: call(people.bams[:3], out=tmp_path, min_mapq=20)),
        ("clear_away", lambda: cnvscale.remove(tmp_path, "p1", client=client)),
    ):
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            patch.setattr(update, stage, None)
            attempt()
    assert cnvscale.remove(tmp_path, "p1", client=client).samples == ["p0"]
    assert len(list(tmp_path.glob("store.zarr/scans/*/zarr.json"))) == 1
    nobody = cnvscale.remove(tmp_path, "p0", client=client)
    assert nobody.qc.empty and nobody.calls.empty and nobody.segments.empty
