"""The deployment files, as far as they can be checked without their platforms."""

import csv
import json
import os
import re
import shlex
import signal
import stat
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import jsonschema
import pytest
import yaml
from services import Cluster, is_listening, process
from support import BIN, EVENTS, ROOT, free_port, make_genome, make_sample, program, records, run, wait_until

import cnvscale

DEPLOY = ROOT / "deploy"
PATH = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def attempt(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=120, **options)


def run_locally(scheduler, worker, job, clean, folder):
    """The same commands as processes, on loopback and on free ports."""
    port, page = free_port(), free_port()
    address = f"tcp://127.0.0.1:{port}"
    swaps = {"8786": str(port), ":8787": f"127.0.0.1:{page}", "tcp://scheduler:8786": address}
    swaps |= {"s3://bucket/samples.csv": folder / "samples.csv", "s3://bucket/ref.fa": clean.fasta}
    swaps |= {"s3://bucket/a.bam": clean.bam, "s3://bucket/out": folder / "out"}
    (folder / "samples.csv").write_text(f"path\n{clean.bam}\n")
    scheduler, worker, job = ([swaps.get(word, word) for word in words] for words in (scheduler, worker, job))
    env = os.environ | PATH | {"DASK_SCHEDULER_ADDRESS": address}
    with ExitStack() as stack:
        stack.enter_context(process(*scheduler, "--host", "127.0.0.1", env=env, cwd=folder))
        stack.enter_context(
            process(*worker, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", env=env, cwd=folder)
        )
        wait_until(lambda: is_listening(port))
        run(*job, env=env)
        with urlopen(f"http://127.0.0.1:{page}/cnvscale") as shown:
            assert b"1 of 1 samples done" in shown.read()
    assert records(folder / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_compose(clean, tmp_path):
    resolved = run(
        program("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile", "client", "config", "--format", "json"
    )
    services = json.loads(resolved.stdout)["services"]
    assert [(p["host_ip"], p["target"]) for service in services.values() for p in service.get("ports", [])] == [
        ("127.0.0.1", 8787)
    ]
    example = re.search(r"run --rm client (.*?:8786)", (DEPLOY / "compose.yaml").read_text(), re.DOTALL)[1]
    run_locally(
        services["scheduler"]["command"],
        services["worker"]["command"],
        shlex.split(example.replace("\\\n#", "")),
        clean,
        tmp_path,
    )


def test_the_image_is_not_root_and_installs_extras_that_exist():
    text, project = (DEPLOY / "Dockerfile").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(re.search(r"/source\[(.*?)\]", text)[1].split(",")) <= set(project["optional-dependencies"])
    assert re.findall(r"(?m)^(USER|EXPOSE) (.*)", text) == [("USER", "1000")]
    assert {f"!{name}" for name in ("cnvscale", "pyproject.toml", project["readme"])} <= set(
        (ROOT / ".dockerignore").read_text().split()
    )


def test_the_daskjob(clean, tmp_path):
    validator = program("kubernetes-validate")
    if "DASKJOB_CRD" not in os.environ:
        pytest.skip("DASKJOB_CRD does not name the operator's definition")
    job, policy = yaml.safe_load_all((DEPLOY / "daskjob.yaml").read_text())
    definition = yaml.load(Path(os.environ["DASKJOB_CRD"]).read_text(), yaml.CSafeLoader)
    jsonschema.validate(job, definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    cluster = job["spec"]["cluster"]["spec"]
    pods = [part["spec"] for part in (cluster["scheduler"], cluster["worker"], job["spec"]["job"])]
    parts = [("Pod", pod) for pod in pods] + [("Service", cluster["scheduler"]["service"])]
    documents = [{"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec} for kind, spec in parts]
    (tmp_path / "parts.yaml").write_text(yaml.safe_dump_all([*documents, policy]))
    assert run(validator, "--strict", tmp_path / "parts.yaml").stdout.count("passed for") == 5
    assert cluster["scheduler"]["service"]["type"] == "ClusterIP"
    run_locally(
        *(pod["containers"][0].get("command", []) + pod["containers"][0]["args"] for pod in pods), clean, tmp_path
    )


def test_a_failed_daskjob_ends_so_that_the_operator_removes_its_workers(clean, tmp_path):
    pod = next(yaml.safe_load_all((DEPLOY / "daskjob.yaml").read_text()))["spec"]["job"]["spec"]
    assert pod["restartPolicy"] == "Never"
    (tmp_path / "bad.bam").write_bytes(clean.bam.read_bytes()[:1000])
    job = [*pod["containers"][0]["command"], tmp_path / "bad.bam", "-r", clean.fasta, "-o", tmp_path / "out"]
    with Cluster(tmp_path, workers=1) as cluster:
        done = attempt(*job, env=os.environ | PATH | {"DASK_SCHEDULER_ADDRESS": cluster.address})
    assert done.returncode == 1 and "bad.bam" in done.stderr


class Slurm:
    """Stand-ins for SLURM's commands. A job is a process, and is in the queue while a file has its id as its name."""

    def __init__(self, clean, folder, job='bash "$script"', check=""):
        self.queue, self.keys, self.out = folder / "queue", folder / "keys", folder / "out"
        self.queue.mkdir()
        scripts = {
            "sbatch": f"""
                {check}
                script=$(mktemp -p .) && cp "$1" "$script"
                (touch queue/$BASHPID; {job}; rm queue/$BASHPID) >/dev/null 2>&1 &
                echo "Submitted batch job $!"
            """,
            "squeue": "ls queue",
            "scancel": '[ -e "queue/$1" ] && pkill -P "$1"',
        }
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/bash\n{script}\n")
            (folder / name).chmod(0o755)
        self.where = {"env": os.environ | {"PATH": f"{folder}{os.pathsep}{PATH['PATH']}"}, "cwd": folder}
        self.call = [clean.bam, "-r", clean.fasta, "-o", self.out]

    def command(self, *options):
        usual = ["--jobs", 1, "--cores", 2, "--queue", "short", "--host", "127.0.0.1", "--keys", self.keys]
        return [BIN / "python", DEPLOY / "slurm.py", *usual, *options, "--", *self.call]


def test_slurm_jobs_join_over_tls(clean, tmp_path):
    slurm = Slurm(clean, tmp_path, check="mkdir the-one-job-allowed || exit 1")
    script = run(*slurm.command("--dry-run"), **slurm.where).stdout
    assert "#SBATCH -p short" in script and "tls://127.0.0.1:" in script and "--tls-key" in script
    assert stat.S_IMODE(slurm.keys.stat().st_mode) == 0o700
    assert "sbatch failed for 1 of 2 jobs" in run(*slurm.command("--jobs", 2), **slurm.where).stderr
    assert records(slurm.out / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"check": "echo invalid partition >&2; exit 1"}, "invalid partition"),
        ({"job": "false"}, "all SLURM jobs have ended"),
        ({"job": "$(grep dask_worker $script) --no-nanny --preload ./dies.py"}, "all SLURM jobs have ended"),
    ],
    ids=["refused", "never-joined", "ended-midway"],
)
def test_a_run_without_slurm_jobs_ends(clean, tmp_path, fault, message):
    slurm = Slurm(clean, tmp_path, **fault)
    (tmp_path / "dies.py").write_text(
        "import os, distributed\ndistributed.Worker.execute = lambda *_, **__: os._exit(1)"
    )
    done = attempt(*slurm.command(), **slurm.where)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_run_leaves_no_slurm_job_and_no_key(clean, tmp_path, sent):
    slurm = Slurm(clean, tmp_path, job="sleep 200")
    with process("env", "--default-signal", *slurm.command(), **slurm.where) as launcher:
        wait_until(lambda: any(slurm.queue.iterdir()))
        launcher.send_signal(sent)
        assert launcher.wait(60) == 130
        wait_until(lambda: not any(slurm.queue.iterdir()))
    assert not any(slurm.keys.iterdir())


def test_a_folder_of_keys_that_would_break_the_job_script_is_refused(clean, tmp_path):
    slurm = Slurm(clean, tmp_path)
    done = attempt(*slurm.command("--keys", tmp_path / "my keys"), **slurm.where)
    assert done.returncode == 2 and "give --keys a folder" in done.stderr


ODD_NAME = """a b; $(touch x) 'y' "z" {w}"""


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    """Three samples whose own jobs are done. One is the normal of another, and is given by its path alone."""
    snakemake, folder = program("snakemake"), tmp_path_factory.mktemp("work flow;$x")
    genome, fasta = make_genome(folder, {"chr1": 250_000})
    for seed, name in enumerate(["a", "b {n} $(touch x)", "c"]):
        make_sample(folder / f"{name}.bam", genome, EVENTS[: 2 - seed % 2], seed=seed)
    rows = [["a.bam", ODD_NAME, "female"], ["c.bam", "c", "", "b {n} $(touch x).bam", "80%"]]
    with (folder / "samples.csv").open("w", newline="") as sheet:
        csv.writer(sheet).writerows([["path", "name", "sex", "normal", "purity"], *rows])
    env = os.environ | PATH | {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(folder / "cache")}
    config = ["samples=samples.csv", "reference=ref.fa", "out=my out", "options=--min-size 300"]

    def make(*options):
        done = run(snakemake, "-s", DEPLOY / "Snakefile", "-c", 2, *options, "--config", *config, env=env, cwd=folder)
        return done.stdout + done.stderr

    make("--until", "sample")
    return SimpleNamespace(make=make, folder=folder, fasta=fasta, out=folder / "my out")


def test_snakemake_calls_each_sample_in_a_job_of_its_own(workflow):
    found = [cnvscale.open(folder) for folder in (workflow.out / "samples").iterdir()]
    assert sorted(list(each.samples) for each in found) == [[ODD_NAME], ["b {n} $(touch x)"], ["c"]]
    assert not (workflow.folder / "x").exists()
    assert "rule sample:" not in workflow.make("--dry-run")


def test_snakemake_gives_the_records_of_one_command(workflow, call):
    workflow.make()
    joint = workflow.folder / "joint"
    call(reference=workflow.fasta, samples=workflow.folder / "samples.csv", out=joint, min_size=300)
    assert records(workflow.out / "cohort/cohort.cnv.vcf.gz") == records(joint / "cohort.cnv.vcf.gz") != []
