"""Bytes to and from local files and object storage, through fsspec, with retries and without leaking secrets."""

import errno
import gzip
import os
import random
import re
import shutil
import tempfile
import threading
import time
import uuid
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from cnvscale.errors import CnvscaleError, redacted

T = TypeVar("T")
R = TypeVar("R")

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_RETRY_SECONDS = 30
_LOCAL_PIECE, _REMOTE_PIECE, _AHEAD = 2 << 20, 8 << 20, 2
_CONNECTIONS = 64
_requests = ThreadPoolExecutor(_CONNECTIONS, "cnvscale-io")
_connecting = threading.Lock()
_lacks_s3_keys = threading.Event()  # once a search has found none
# Both clients are anonymous where they find no credentials. These settings of fsspec make them so in any case.
_ANONYMOUS = {"s3": "FSSPEC_S3_ANON=true", "gs": "FSSPEC_GS_TOKEN=anon", "gcs": "FSSPEC_GS_TOKEN=anon"}


class MissingFileError(CnvscaleError):
    pass


class DeniedError(CnvscaleError):
    pass


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="cnvscale-") as folder:
            yield Path(folder)
    except OSError as error:
        raise CnvscaleError(
            f"{tempfile.gettempdir()}: cannot write a temporary file ({error}); free some space there, or set TMPDIR"
        ) from None


@dataclass(frozen=True)
class Location:
    """A file or folder. It prints without secrets."""

    url: str = field(repr=False)

    @staticmethod
    def of(path: "str | os.PathLike[str] | Location") -> "Location":
        """Local paths become absolute, since workers have other working folders."""
        if isinstance(path, Location):
            return path
        text = os.fspath(path).removeprefix("file://")
        return Location(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return redacted(self.url) if self.remote else self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def remote(self) -> bool:
        return "://" in self.url

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0])

    def sibling(self, name: str) -> "Location":
        """Another file of the same folder. A URL keeps its query, which may be a token for the folder."""
        path, mark, query = self.url.partition("?") if self.url.startswith("http") else (self.url, "", "")
        return Location(f"{path.rpartition('/')[0]}/{name}{mark}{query}")

    @property
    def _fs(self) -> Any:
        protocol = self.url.partition("://")[0] if self.remote else "file"
        if self.remote and protocol not in _EXTRAS:
            raise CnvscaleError(f"{self}: {protocol}:// is not supported; use a path, s3://, gs:// or https://")
        if protocol in ("s3", "gs", "gcs") and ":" in self.url.split("/")[2]:
            raise CnvscaleError(f"{self}: keys do not belong in the URL; give them as the provider's tools take them")
        try:
            with _connecting:  # or each thread would make a client of its own
                return fsspec.filesystem(protocol, use_listings_cache=False, **_options(protocol))
        except ImportError:
            extra = _EXTRAS[protocol]
            raise CnvscaleError(f'{self}: this needs the {extra} extra; run pip install ".[{extra}]"') from None

    def _attempt(self, verb: str, action: Callable[[Any], T]) -> T:
        fs, deadline, pause = self._fs, time.monotonic() + _RETRY_SECONDS, 0.1
        while True:
            try:
                return action(fs)
            except CnvscaleError:
                raise
            except Exception as error:
                fault = _cause(error)
            if type(fault).__name__ == "NoCredentialsError" and getattr(fs, "anon", None) is False:
                _lacks_s3_keys.set()
                fs = self._fs
                continue
            # Outside the handler, or it would carry the client's exception, which Dask cannot always pickle.
            if not (self.remote and _is_transient(fault)) or time.monotonic() > deadline:
                raise self._explain(verb, fault)
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, 3)

    def _explain(self, verb: str, error: BaseException) -> CnvscaleError:
        if verb == "read" and (isinstance(error, FileNotFoundError | NotADirectoryError) or _status(error) == 404):
            return MissingFileError(f"{self}: no such file; check the path")
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        cause = redacted(cause.replace(self.url, str(self)))
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "free some space and run the same command again"
        else:
            cure = "check the address, the endpoint and your credentials" if self.remote else "check path and rights"
        denied, protocol = self.remote and _is_denied(error), self.url.partition("://")[0]
        if denied and protocol == "s3" and _lacks_s3_keys.is_set():
            cure = "no credentials were found, so the request was anonymous; check the address, or give credentials"
        elif denied and protocol in _ANONYMOUS and verb == "read":
            cure += f"; to read a public bucket anonymously, set {_ANONYMOUS[protocol]}"
        return (DeniedError if denied else CnvscaleError)(f"{self}: cannot {verb} ({cause}); {cure}")

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        data: bytes = self._attempt("read", lambda fs: fs.cat_file(self.url, start=start, end=stop))
        if start is not None and stop is not None and len(data) > stop - start:
            raise CnvscaleError(f"{self}: the server ignores byte ranges; serve the file from one that honours them")
        return data

    def read_if_there(self, start: int | None = None, stop: int | None = None) -> bytes | None:
        try:
            return self.read(start, stop)
        except MissingFileError:
            return None

    def read_beside(self, name: str) -> bytes | None:
        """An index that may lie beside the file. A server that will not list its files denies the missing ones."""
        try:
            return self.sibling(name).read_if_there()
        except DeniedError:
            return None

    def read_text(self) -> str:
        data = self.read()
        try:
            return (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise CnvscaleError(f"{self}: not UTF-8 text; save it as UTF-8 (in Excel: CSV UTF-8)") from None
        except (OSError, EOFError, zlib.error):
            raise CnvscaleError(f"{self}: the gzip stream is damaged or cut short; copy the file again") from None

    def stream(self, start: int, stop: int, overlap: int = 0) -> Iterator[tuple[int, memoryview]]:
        """Pieces of a byte range, with their offsets. Each reaches into the next, and is valid until that is taken."""
        step = _REMOTE_PIECE if self.remote else _LOCAL_PIECE
        pieces = [(at, min(at + step + overlap, stop)) for at in range(start, max(stop - overlap, start + 1), step)]
        return self._fetched_ahead(pieces) if self.remote else self._read_in_turn(pieces)

    def _read_in_turn(self, pieces: list[tuple[int, int]]) -> Iterator[tuple[int, memoryview]]:
        buffer = memoryview(bytearray(max(pieces[0][1] - pieces[0][0], 0)))  # reused, so that it stays in the cache
        with self._attempt("read", lambda fs: fs.open(self.url)) as file:
            for at, end in pieces:
                try:
                    file.seek(at)
                    size = file.readinto(buffer[: end - at])
                except OSError as error:
                    raise self._explain("read", error) from None
                yield at, buffer[:size]

    def _fetched_ahead(self, pieces: list[tuple[int, int]]) -> Iterator[tuple[int, memoryview]]:
        ahead = deque(_requests.submit(self.read, *piece) for piece in pieces[:_AHEAD])
        for i, (at, _) in enumerate(pieces):
            data = ahead.popleft().result()
            ahead.extend(_requests.submit(self.read, *piece) for piece in pieces[i + _AHEAD : i + _AHEAD + 1])
            yield at, memoryview(data)

    def stat(self) -> tuple[int, str]:
        """The size, and a stamp that changes when the content does."""
        info = self._attempt("read", lambda fs: fs.info(self.url))
        if info["type"] == "directory":
            raise CnvscaleError(f"{self}: this is a folder; give a file")
        if info["size"] is None:
            raise CnvscaleError(f"{self}: the server does not give the size; serve it with byte ranges")
        marks = [info.get(key) for key in ("size", "mtime", "ETag", "etag", "Last-Modified")]
        return int(info["size"]), " ".join(str(mark) for mark in marks if mark is not None)

    def write(self, data: bytes, *, exclusive: bool = False) -> None:
        """The file appears whole or not at all."""
        if self.url.startswith("http"):
            raise CnvscaleError(f"{self}: http is read-only; write to a folder, s3:// or gs://")
        if self.remote:
            mode = "create" if exclusive else "overwrite"
            self._attempt("write", lambda fs: fs.pipe_file(self.url, data, mode=mode))
        else:
            self._attempt("write", lambda _: _write_local(self.url, data, exclusive))

    def write_pieces(self, pieces: Callable[[], Iterable[bytes]]) -> int:
        """A file too large to hold in memory; a reader may see it half written. Gives its size."""

        def write(fs: Any) -> int:
            if not self.remote:
                os.makedirs(os.path.dirname(self.url), exist_ok=True)
            with fs.open(self.url, "wb") as file:
                return sum(map(file.write, pieces()))

        return self._attempt("write", write)

    def move_to(self, target: "Location") -> None:
        """Fails if this file is gone. Object stores can only copy, so there it stays."""

        def move(fs: Any) -> None:
            if self.remote:
                fs.cp_file(self.url, target.url)
            else:
                os.makedirs(os.path.dirname(target.url), exist_ok=True)
                shutil.move(self.url, target.url)

        target._attempt("write", move)

    def remove(self) -> None:
        """Remove a file, if it is there."""

        def remove(fs: Any) -> None:
            with suppress(FileNotFoundError):
                fs.rm_file(self.url)

        self._attempt("remove", remove)

    def remove_folder(self) -> None:
        def remove(fs: Any) -> None:
            with suppress(FileNotFoundError):
                if self.remote:
                    deque(self.each(fs.rm_file, fs.find(self.url)), 0)
                else:
                    shutil.rmtree(self.url)  # not fsspec's, which would take a name with brackets for a pattern

        self._attempt("remove", remove)

    def names(self) -> list[str]:
        return list(self.sizes())

    def sizes(self) -> dict[str, int]:
        """Of what a folder holds, by name."""
        try:
            found = self._attempt("read", lambda fs: fs.ls(self.url, detail=True))
        except MissingFileError:
            return {}
        return {info["name"].rstrip("/").rpartition("/")[2]: info["size"] for info in found}

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> "Iterator[R]":
        """Map one request over items: at the same time where this location is remote."""
        return _requests.map(action, items) if self.remote else map(action, items)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        deque(self.each(lambda name: (self / name).write(files[name]), files), 0)


def _options(protocol: str) -> dict[str, Any]:
    def with_users(option: str, ours: dict[str, Any], *names: str) -> dict[str, Any]:
        for name in names:
            ours |= fsspec.config.conf.get(name, {}).get(option, {})
        return {option: ours}

    if protocol == "s3":
        # With any concurrency of its own, s3fs asks for an object's size before it reads it.
        options = {"max_concurrency": 1} | with_users("config_kwargs", {"max_pool_connections": _CONNECTIONS}, "s3")
        return options | ({"anon": True} if _lacks_s3_keys.is_set() else {})
    # Unlike botocore, aiohttp heeds http_proxy, https_proxy and no_proxy only if it is told to.
    if protocol in ("gs", "gcs"):
        return with_users("session_kwargs", {"trust_env": True}, "gs", "gcs")
    if protocol in ("http", "https"):
        # A signed URL must reach the server exactly as it was written.
        return {"encoded": True} | with_users("client_kwargs", {"trust_env": True}, "http", "https")
    return {}


def _write_local(path: str, data: bytes, exclusive: bool) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if exclusive:
        with open(path, "xb") as file:
            file.write(data)
        return
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _cause(error: BaseException) -> BaseException:
    """fsspec's HTTP client reports any failed look-up as a missing file, with the real fault behind it."""
    behind = error.__cause__
    from_http = behind is not None and type(behind).__module__.startswith("aiohttp")
    return behind if isinstance(error, FileNotFoundError) and behind and from_http else error


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _is_denied(error: BaseException) -> bool:
    """gcsfs tells a 403 only in words."""
    return isinstance(error, PermissionError) or _status(error) in (401, 403) or str(error).startswith("Forbidden")


def _is_transient(error: BaseException) -> bool:
    if _is_denied(error):
        return False
    if status := _status(error):
        return status in (408, 429) or status >= 500
    final = FileNotFoundError | FileExistsError | ValueError | TypeError
    if isinstance(error, final) or getattr(error, "errno", None) == errno.EINVAL:
        return False
    return not re.search("Credential|Profile|Param|Certificate", type(error).__name__)
