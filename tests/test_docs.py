"""The manual's examples run, its links lead somewhere, and its tables are those of the code.

Run this file to write the tables anew.
"""

import argparse
import dataclasses
import os
import re
import shlex

from support import BIN, ROOT, run

from cnvscale.cli import call
from cnvscale.cli.main import parse
from cnvscale.config import Settings
from cnvscale.output import qc, vcf
from cnvscale.store.schema import GROUPS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def options():
    call.add_arguments(made := argparse.ArgumentParser(add_help=False))
    settings = {field.name for field in dataclasses.fields(Settings)}
    for action in made._actions:
        if action.dest not in settings:
            yield " ".join([", ".join(action.option_strings), action.metavar or ""]).strip(), action.help


def settings():
    for field in dataclasses.fields(Settings):
        about = field.metadata
        allowed = (
            ", ".join(about["allowed"])
            if about["kind"] is str
            else " to ".join(f"{limit:,}" for limit in about["allowed"])
        )
        yield (
            field.name,
            "" if field.default is None else str(field.default).lower(),
            allowed or ("names" if about["kind"] is str else "true, false"),
            about["meaning"],
        )


TABLES = {
    "options": (["Option", "Meaning"], options),
    "settings": (["Setting", "Default", "Allowed", "Meaning"], settings),
    "filters": (["Filter", "Meaning"], lambda: ((name.name, text) for name, text in vcf.FILTERS.items())),
    "info": (["Field", "Meaning"], lambda: ((name, text) for name, (*_, text) in vcf.INFO.items())),
    "format": (["Field", "Meaning"], lambda: ((name, text) for name, (*_, text) in vcf.FORMAT.items())),
    "qc": (["Measure", "Meaning"], qc.MEASURES.items),
} | {
    "store_" + path.strip("/").partition("/")[0].replace(" ", "_"): (
        ["Array", "Dimensions", "Type", "Meaning"],
        lambda group=group: ((name, ", ".join(v.dimensions), v.dtype, v.meaning) for name, v in group.items()),
    )
    for path, group in GROUPS.items()
}


def with_tables(text):
    def table(found):
        header, rows = TABLES[found[1]]
        lines = [header, ["---"] * len(header), *((f"`{first}`", *rest) for first, *rest in rows())]
        return f"<!-- table: {found[1]} -->\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "<!-- end -->"

    return re.sub(r"(?s)<!-- table: (\w+) -->.*?<!-- end -->", table, text)


def test_the_tables_are_current():
    for page in PAGES:
        assert page.read_text() == with_tables(page.read_text()), "run python tests/test_docs.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", path.read_text()), (page, anchor)


def test_every_call_in_the_manual_parses():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"(?m)(?:^|`)cnvscale (call [^`\n#]*-o [^`\n#]*)", page.read_text())
    ]
    assert len(lines) > 10
    for line in lines:
        assert parse(shlex.split(line))[1]["out"]


def test_the_examples_run(tmp_path):
    env, printed = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}, ""
    for name in "tutorial", "store":
        for language, code in re.findall(r"(?s)```(sh|python)\n(.*?)```", (ROOT / f"docs/{name}.md").read_text()):
            printed += run(
                *(["bash", "-ec"] if language == "sh" else ["python", "-c"]), code, cwd=tmp_path, env=env
            ).stdout
    found = re.findall(r"(?m)^(chr\S+) +(\w+) +(\d) +\1 +\2 +\3$", printed)
    assert len(found) == 8 and re.search(r"inversion +2 +no call", printed) and "nothing" not in printed
    assert len(re.findall(r"(?m)^chr\S+ +(\d\+\d) +\1$", printed)) == 10
    assert re.search(r"purity +0\.6 +0\.(5[89]|6[01]?)\d*\nploidy +3\.8 +3\.[78]", printed)
    assert re.search(r"(?m)^tumour +(19|20)\.\d+ .* scan +yes ", printed), "the coverage is that of all its copies"
    assert "chr1\t150000\t158000\tDEL:CN1:DEMO1" in printed
    assert re.search(r"chr2\t630000\t650000\t\tdemo\t5\t.*\nchrX\t0\t100000\t\tdemo\t1\t", printed)
    assert re.search(r"(?m)^0\.(49|50)\d*$", printed)
    assert (tmp_path / "deletion.pdf").read_bytes().startswith(b"%PDF")


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_tables(each.read_text()))
