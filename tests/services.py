"""Real servers on loopback, for the tests and the benchmarks."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import free_port, wait_until


@contextmanager
def process(*arguments, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    started = subprocess.Popen(list(map(str, arguments)), start_new_session=True, **options)
    try:
        yield started
    finally:
        kill(started)


def kill(started):
    with suppress(ProcessLookupError):
        os.killpg(started.pid, signal.SIGKILL)
    started.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class S3:
    """SeaweedFS, with one bucket and the dummy keys."""

    def __init__(self, weed, folder):
        self.weed, self.folder, self.stack = weed, Path(folder), ExitStack()
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
            self.ports = {name: each.getsockname()[1] for name, each in zip(names, sockets, strict=True)}
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "keys.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        usage = subprocess.run([self.weed, "server", "-h"], capture_output=True, text=True)
        unwanted = re.findall(r"-(s3\.port\.(?:iceberg|lance))\b", usage.stdout + usage.stderr)
        options = [f"-{name}={port}" for name, port in self.ports.items()] + [f"-{name}=0" for name in set(unwanted)]
        options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=0", "-s3"]
        options += [f"-dir={self.folder}", f"-s3.config={self.folder}/keys.json", "-master.volumeSizeLimitMB=2000"]
        self.stack.enter_context(process(self.weed, "server", *options, cwd=self.folder))
        wait_until(lambda: is_listening(self.ports["s3.port"]))

    def stop(self):
        self.stack.close()

    def __enter__(self):
        import s3fs

        self.start()
        self.fs = s3fs.S3FileSystem(endpoint_url=self.url, use_listings_cache=False, skip_instance_cache=True)

        def takes_writes():
            with suppress(OSError):
                if not self.fs.exists("bucket"):
                    self.fs.mkdir("bucket")
                self.fs.pipe_file("bucket/ready", b"yes")
                return True

        wait_until(takes_writes)
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def http_server(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            pass  # clients hang up

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer_range(self, data):
        if found := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            part = data[int(found[1]) : int(found[2]) + 1 if found[2] else None]
            last = int(found[1]) + len(part) - 1
            self.answer(206, part, Content_Range=f"bytes {found[1]}-{last}/{len(data)}")
        else:
            self.answer(200, data, ETag='"1"')


class Relay:
    """Passes connections on to a port, with a delay before each request, and counts the bytes asked of each path."""

    def __init__(self, port, delay=0.0):
        self.port, self.delay, self.asked = port, delay, {}
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self.listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as far:
            for each in near, far:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            path = [""]
            threading.Thread(target=self._answers, args=(far, near, path), daemon=True).start()
            while data := near.recv(1 << 20):
                if found := re.match(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/", data):
                    path[0] = found[2].decode()
                    time.sleep(self.delay)
                far.sendall(data)

    def _answers(self, far, near, path):
        # Spliced, so that the relay takes little of the processor from what it measures.
        out, into = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 1 << 20)
            while size := os.splice(far.fileno(), into, 1 << 20):
                self.asked.setdefault(path[0], []).append(size)
                while size:
                    size -= os.splice(out, near.fileno(), size)
        with suppress(OSError):
            near.shutdown(socket.SHUT_RDWR)
        os.close(out)
        os.close(into)

    def fetched(self, *endings):
        return sum(sum(sizes) for path, sizes in self.asked.items() if path.endswith(endings))


class Cluster:
    """A scheduler, and worker processes that each have a working folder of their own."""

    def __init__(self, folder, workers=2, env=None, threads=1):
        self.threads = threads
        self.folder, self.count, self.env, self.stack = Path(folder), workers, os.environ | (env or {}), ExitStack()
        self.port, self.dashboard_port, self.workers = free_port(), free_port(), []
        self.address = f"tcp://127.0.0.1:{self.port}"

    def add_worker(self):
        home = self.folder / f"worker{len(self.workers)}"
        home.mkdir()
        options = [
            "--nthreads",
            self.threads,
            "--no-nanny",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--memory-limit",
            0,
        ]
        options += ["--dashboard-address", "127.0.0.1:0"]
        started = process(sys.executable, "-m", "dask", "worker", self.address, *options, cwd=home, env=self.env)
        self.workers.append(self.stack.enter_context(started))

    def _joined(self):
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{self.dashboard_port}/json/counts.json") as page,
        ):
            return json.load(page)["workers"] >= self.count

    def __enter__(self):
        options = [
            "--host",
            "127.0.0.1",
            "--port",
            self.port,
            "--dashboard-address",
            f"127.0.0.1:{self.dashboard_port}",
        ]
        options += ["--no-dashboard", "--preload", "cnvscale.pipeline.dashboard"]
        self.scheduler = self.stack.enter_context(process(sys.executable, "-m", "dask", "scheduler", *options))
        for _ in range(self.count):
            self.add_worker()
        wait_until(self._joined)
        return self

    def __exit__(self, *_):
        self.stack.close()
