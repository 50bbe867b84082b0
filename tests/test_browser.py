"""The reports and the dashboard, in Chromium."""

import re
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from services import process
from support import COMMAND, EVENTS, free_port, make_sample, program
from tumours import write_pair

NAME = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    made, faults = browser.new_page(viewport={"width": 1280, "height": 1000}), []
    made.on("pageerror", faults.append)
    made.on("dialog", faults.append)
    made.on("request", lambda request: request.url.startswith(("file:", "http://127.0.0.1")) or faults.append(request))
    yield made
    made.close()
    assert not faults


@pytest.fixture(scope="module")
def out(tmp_path_factory, clean):
    folder = tmp_path_factory.mktemp("reports")
    rows = [f"{clean.bam}\t{NAME}\n"]
    rows += [
        f"{make_sample(folder / f'{i}.bam', clean.genome, EVENTS[:i], seed=i + 1, coverage=12 if i else 1)}\ts{i}\n"
        for i in range(4)
    ]
    (folder / "sheet.tsv").write_text("path\tname\n" + "".join(rows))
    (folder / "genes.bed").write_text(f"chr1\t200000\t201000\t{NAME}\n")
    options = ["--samples", folder / "sheet.tsv", "--genes", folder / "genes.bed", "-r", clean.fasta, "-o", folder]
    subprocess.run([*COMMAND, "call", *options], check=True, capture_output=True)
    return folder


def pixels(page, canvas, colour):
    script = """([id, colour]) => {
        const canvas = document.getElementById(id);
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        let count = 0;
        for (let i = 0; i < data.length; i += 4)
            count += data[i + 3] > 200 && colour.every((value, j) => Math.abs(data[i + j] - value) < 4);
        return count;
    }"""
    return page.evaluate(script, [canvas, colour])


LOSS, GAIN, SPLIT, GREY = [0, 114, 178], [213, 94, 0], [0, 158, 115], [125, 136, 148]
LOH = [230, 159, 0]


def test_the_cohort_report_leads_to_a_samples(page, out):
    page.goto((out / "cohort.report.html").as_uri())
    expect(page.locator("#sites tbody tr")).to_have_count(4)
    expect(page.locator("#samples tr.outlier")).to_contain_text(["s0"])
    assert min(pixels(page, "matrix", LOSS), pixels(page, "frequency", GAIN), pixels(page, "spectrum", LOSS)) > 20
    page.fill("#search", "img")
    expect(page.locator("#sites tbody tr")).to_contain_text([NAME])
    page.get_by_role("link", name=NAME).click()

    expect(page.locator("h1")).to_have_text(NAME)
    rows = page.locator("#calls tbody tr")
    expect(rows).to_have_count(4)
    assert min(pixels(page, "genome", colour) for colour in (LOSS, GAIN, GREY)) > 20
    assert min(pixels(page, canvas, GREY) for canvas in ("gc", "noise", "inserts", "otsu")) > 20
    page.get_by_role("columnheader", name="Size").click()
    expect(rows.first).to_contain_text("chr2:150,001-154,000")
    page.select_option("#type", "DUP")
    expect(rows).to_contain_text(["dispersed", NAME])

    rows.last.click()
    expect(page.locator("#title")).to_have_text("chr1:190,001-215,000: tandem, 3 copies")
    expect(page.locator("#genome")).to_have_attribute("data-view", "163500-241500")
    assert pixels(page, "reads", SPLIT) > 20 and pixels(page, "depth", GAIN) > 100
    page.click("#whole")
    box = page.locator("#genome").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 50)
    page.mouse.up()
    start, end = map(int, page.get_attribute("#genome", "data-view").split("-"))
    assert 20_000 < start < 60_000 and 170_000 < end < 220_000
    page.fill("#goto", "chr2:1,000-9,000")
    page.press("#goto", "Enter")
    expect(page.locator("#genome")).to_have_attribute("data-view", "601000-609000")
    assert page.locator("img").count() == 0


def test_a_report_with_no_calls(page, out):
    page.goto((out / "s0.report.html").as_uri())
    expect(page.locator("body")).to_have_attribute("data-ready", "true")
    expect(page.locator("#calls")).to_contain_text("None")
    expect(page.locator("#alleles")).to_be_hidden()


def test_a_tumours_report_shows_alleles_fits_and_loh(page, call, tmp_path):
    lengths = {f"chr{i}": 50_000_000 for i in range(1, 7)}
    karyotype = [("chr1", 0, 50_000_000, 1, 0), ("chr2", 0, 20_000_000, 2, 0), ("chr3", 0, 50_000_000, 2, 1)]
    made = write_pair(tmp_path, karyotype, 0.6, lengths=lengths, density=0.05)
    call(made.tumour, normal=made.normal, alleles=made.vcf, out=tmp_path)
    page.goto((tmp_path / "tumour.report.html").as_uri())
    assert min(pixels(page, "alleles", GREY), pixels(page, "alleles", LOH), pixels(page, "genome", LOH)) > 100
    expect(page.locator("#fits tr.chosen")).to_have_text(re.compile(r"chosen0\.(59|6)"))
    expect(page.locator("#tiles")).to_contain_text("noGenome doubled")
    page.locator("#loh tbody tr").click()
    start, end = map(int, page.get_attribute("#genome", "data-view").split("-"))
    assert (start, end) == pytest.approx((40e6, 80e6), abs=1e6)
    page.fill("#goto", "chr5")
    page.press("#goto", "Enter")
    assert pixels(page, "alleles", LOH) == 0

    page.goto((tmp_path / "normal.report.html").as_uri())
    expect(page.locator("#alleles")).to_be_visible()
    expect(page.locator("#fit-section")).to_be_hidden()
    expect(page.locator("#loh-section")).to_be_hidden()


def test_the_dashboard_during_a_run(page, clean, tmp_path):
    port = free_port()
    (tmp_path / "sheet.tsv").write_text(f"path\tname\n{clean.bam}\t{NAME}\nnone.bam\tlost\n")
    options = [
        "--samples",
        tmp_path / "sheet.tsv",
        "-r",
        clean.fasta,
        "-o",
        tmp_path,
        "--block-size",
        1000,
        "--workers",
        1,
    ]
    with process(*COMMAND, "call", *options, "--dashboard", port, stderr=subprocess.PIPE, text=True) as running:
        assert f"http://127.0.0.1:{port}/status" in running.stderr.readline()
        next(line for line in running.stderr if line.endswith("scan\n"))
        page.goto(f"http://127.0.0.1:{port}/cnvscale")
        expect(page.locator("tr.scan")).to_have_text(re.compile(rf"{re.escape(NAME)}scan[\d,]+:\d\d"), timeout=30_000)
        expect(page.locator("tr.failed")).to_contain_text("no such file")
        workers = page.request.get(f"http://127.0.0.1:{port}/info/main/workers.html").text()
        worker_page = re.search(r"worker/tls[^\"]+", workers)[0]
        assert "scan-" in page.request.get(f"http://127.0.0.1:{port}/info/{worker_page}").text()
        page.get_by_role("link", name="Dask's dashboard").click()
        expect(page).to_have_title(re.compile("Dask"))
