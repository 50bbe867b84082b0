"""Object storage: a real S3 server, a mock of Google's, and HTTP with faults. Everything is on loopback."""

import gzip
import itertools
import json
import os
import re
from urllib.parse import parse_qs, unquote, urlsplit

import pysam
import pytest
from numcodecs import Zstd
from services import S3, Cluster, Handler, Relay, http_server
from support import EVENTS, command, make_sample, program, records

from cnvscale import CnvscaleError
from cnvscale.errors import redacted
from cnvscale.storage import Location


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(program("weed"), tmp_path_factory.mktemp("s3")) as server:
        yield server


def text_records(data):
    return [line for line in gzip.decompress(data).decode().splitlines(True) if line[0] != "#"]


def test_from_and_to_s3_on_workers_that_share_no_disk(call, clean, s3, tmp_path):
    other = make_sample(tmp_path / "other.bam", clean.genome, EVENTS[:2], seed=1, coverage=60)
    pysam.view(
        "-T",
        str(clean.fasta),
        "-C",
        "--write-index",
        "-o",
        str(cram := tmp_path / "other.cram"),
        str(other),
        catch_stdout=False,
    )
    call([clean.bam, cram], clean.fasta, out=tmp_path / "local")
    for path in [*clean.fasta.parent.glob("*.*"), *tmp_path.glob("other.cram*")]:
        s3.fs.put_file(str(path), f"bucket/in/{path.name}")
    s3.fs.pipe_file("bucket/in/sheet.csv", b"path\nclean.bam\nother.cram\n")
    relay = Relay(s3.ports["s3.port"])
    env = os.environ | {"AWS_ENDPOINT_URL": relay.url}
    given = ["call", "--samples", "s3://bucket/in/sheet.csv", "-r", "s3://bucket/in/ref.fa", "-o", "s3://bucket/out"]
    with Cluster(tmp_path, env=env) as cluster:
        done = command(*given, "--scheduler", cluster.address, "--block-size", 300_000, env=env)
        assert done.returncode == 0, done.stderr
        fetched = relay.fetched(".bam", ".cram")
        assert command(*given, "--scheduler", cluster.address, env=env).returncode == 0
    assert relay.fetched(".bam", ".cram") - fetched < 60_000, "no more than tells that they are the same files"
    assert not any(path for worker in tmp_path.glob("worker*") for path in worker.iterdir())
    for name in "clean", "other", "cohort":
        assert text_records(s3.fs.cat_file(f"bucket/out/{name}.cnv.vcf.gz")) == records(
            tmp_path / f"local/{name}.cnv.vcf.gz"
        )
    assert re.search(r"clean\t0\t\d+", command("genotype", "s3://bucket/out", "chr2:150001-154000", env=env).stdout)
    assert "other   called  3/3" in command("status", "s3://bucket/out", env=env).stdout

    s3.fs.pipe_file("bucket/out/store.zarr/records/lease", b"a run that died")
    assert command(*given, env=env).returncode == 0
    done = command(*given, env=env | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    assert done.returncode == 1 and "credentials" in done.stderr and "wrong-secret" not in done.stderr


def test_signed_urls_survive_throttling_and_leak_nowhere(clean, tmp_path):
    requests = itertools.count()

    class Flaky(Handler):
        def do_GET(self):
            url, number = urlsplit(self.path), next(requests)
            path = clean.bam.parent / url.path[1:].replace("clean.bam.bai", "none").replace(
                "clean.bai", "clean.bam.bai"
            )
            if url.query != "Signature=SECRET%2F1":
                self.answer(403)
            elif number % 5 == 2:
                self.answer((429, 503)[number % 2])
            elif number % 11 == 4:
                self.close_connection = True
            elif not path.exists():
                self.answer(404 if path.suffix == ".bam" else 403)
            else:
                self.answer_range(path.read_bytes())

        do_HEAD = do_GET

    with http_server(Flaky) as url:
        signed = [f"{url}/{name}?Signature=SECRET%2F1" for name in ("clean.bam", "ref.fa", "none.bam")]
        done = command("call", signed[0], signed[2], "-r", signed[1], "-o", tmp_path, "--block-size", 200_000)
        refused = command("call", signed[0].replace("%2F1", ""), "--no-reference", "-o", tmp_path / "refused")
    assert done.returncode == 3 and f"{url}/none.bam failed: no such file" in done.stderr
    assert refused.returncode == 1 and "403" in refused.stderr
    assert records(tmp_path / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")
    assert "SECRET" not in done.stderr + done.stdout + refused.stderr
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".gz":
            data = gzip.decompress(data)
        elif data[:4] == b"\x28\xb5\x2f\xfd":
            data = Zstd().decode(data)
        assert b"SECRET" not in data, path


def test_redaction():
    assert redacted("at https://me:pw@host/a.bam?sig=1 and s3://b/k") == "at https://host/a.bam and s3://b/k"
    for url in "http://u:pa@pw@host:80/a", "http://host/my file.bam?sig=pw", "s3://KEY:ab/pw@bucket/x.bam":
        assert "pw" not in str(Location.of(url))
    assert str(Location.of("http://host:80/a@b.bam")) == "http://host:80/a@b.bam"
    assert "pw" not in repr(Location.of("https://me:pw@host/a"))
    with pytest.raises(CnvscaleError, match="read-only"):
        Location.of("http://127.0.0.1:9/out").write(b"")


def test_from_and_to_google_storage(clean, tmp_path):
    objects = {f"in/{path.name}": path.read_bytes() for path in clean.bam.parent.glob("*.*")}

    def about(name):
        return {
            "kind": "storage#object",
            "name": name,
            "bucket": "bucket",
            "size": str(len(objects[name])),
            "etag": str(hash(objects[name])),
        }

    class Google(Handler):
        """As much of the JSON API as gcsfs uses here."""

        def reply(self, status, document):
            self.answer(status, json.dumps(document).encode(), Content_Type="application/json")

        def parts(self):
            url = urlsplit(self.path)
            return unquote(url.path.partition("/o/")[2]), {
                key: values[0] for key, values in parse_qs(url.query).items()
            }

        def do_GET(self):
            name, query = self.parts()
            if not name:
                prefix = query.get("prefix", "")
                under = [key for key in list(objects) if key.startswith(prefix)]
                folders = {
                    prefix + key[len(prefix) :].partition("/")[0] + "/"
                    for key in under
                    if "/" in key[len(prefix) :] and "delimiter" in query
                }
                items = [about(key) for key in under if not key.startswith(tuple(folders))]
                self.reply(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})
            elif name not in objects:
                self.reply(404, {"error": {"code": 404, "message": "No such object"}})
            elif query.get("alt") == "media":
                self.answer_range(objects[name])
            else:
                self.reply(200, about(name))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if "/rewriteTo/" in self.path:
                source, _, target = self.parts()[0].partition("/rewriteTo/b/bucket/o/")
                objects[target] = objects[source]
                return self.reply(200, {"done": True, "resource": about(target)})
            found = re.fullmatch(rb"(?s)--\S+\n.*?\n\n(\{.*?\})\n--\S+\n.*?\n\n(.*)\n--\S+--\s*", body)
            name = json.loads(found[1])["name"]
            if self.parts()[1].get("ifGenerationMatch") == "0" and name in objects:
                return self.reply(
                    412, {"error": {"code": 412, "message": "At least one of the pre-conditions did not hold"}}
                )
            objects[name] = found[2]
            self.reply(200, about(name))

        def do_DELETE(self):
            self.answer(204 if objects.pop(self.parts()[0], None) is not None else 404)

    objects["out/store.zarr/records/lease"] = b"a run that died"
    with http_server(Google) as url:
        env = os.environ | {"STORAGE_EMULATOR_HOST": url}
        done = command(
            "call", "gs://bucket/in/clean.bam", "-r", "gs://bucket/in/ref.fa", "-o", "gs://bucket/out", env=env
        )
    assert done.returncode == 0, done.stderr
    assert text_records(objects["out/clean.cnv.vcf.gz"]) == records(clean.out / "clean.cnv.vcf.gz")
    assert "out/store.zarr/records/lease" not in objects
