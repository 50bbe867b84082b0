"""One writer at a time.

The lease is a file that its owner keeps rewriting, so no two clocks need agree. It only tells others to wait. What
keeps a run that has lost it from doing harm is its desk: a folder that the next owner removes. A run changes a file
only by moving it from there.
"""

import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Self

from cnvscale.errors import CnvscaleError
from cnvscale.storage import Location

_RENEW_SECONDS = 1.0
_EXPIRY_SECONDS = 5.0
_CLAIM = "claim"


def lease_file(store: Location) -> Location:
    return store / "records/lease"


class Lease:
    def __init__(self, store: Location) -> None:
        self.store, self.file, self.token = store, lease_file(store), uuid.uuid4().hex
        self._desks = store / "records/desks"
        self.desk = self._desks / self.token
        self.lost = False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="cnvscale-lease", daemon=True)

    def _beat(self) -> bytes:
        return f"{self.token} {time.time():.3f}\n".encode()

    def taken(self) -> CnvscaleError:
        return CnvscaleError(f"{self.store}: another run is writing here; wait for it, or choose another output folder")

    def overtaken(self) -> CnvscaleError:
        return CnvscaleError(
            f"{self.store}: another run took over while this one stood still; run the same command again once it ends"
        )

    def _is_lost(self) -> bool:
        self.lost = self.lost or (self.desk / _CLAIM).read_if_there() is None
        return self.lost

    def check(self) -> None:
        if self._is_lost():
            raise self.overtaken()

    def move(self, files: Iterable[tuple[Location, Location]]) -> None:
        """Each from the desk to its place. They must lie there before this checks that the desk is still ours."""
        self.check()
        try:
            list(self.store.each(lambda pair: pair[0].move_to(pair[1]), files))
        except CnvscaleError:
            self.check()
            raise

    def publish(self, folder: Location, files: Mapping[str, bytes]) -> None:
        staged = self.desk / uuid.uuid4().hex
        staged.write_all(files)
        self.move([(staged / name, folder / name) for name in files])

    def __enter__(self) -> Self:
        if not self._create():
            self._take_over()
        # Of two that come this far together, at least one sees the other's desk.
        (self.desk / _CLAIM).write(b"")
        self._thread.start()
        try:
            for token in set(self._desks.names()) - {self.token}:
                (self._desks / token / _CLAIM).remove()
                (self._desks / token).remove_folder()
        except BaseException:
            self._done.set()
            raise
        return self

    def _create(self) -> bool:
        """Some object stores reject a conditional write and some ignore the condition, so neither is relied on."""
        if self.file.read_if_there() is not None:
            return False
        try:
            self.file.write(self._beat(), exclusive=True)
        except CnvscaleError:
            return False
        return True

    def _take_over(self) -> None:
        seen, deadline = self.file.read_if_there(), time.monotonic() + _EXPIRY_SECONDS
        while seen is not None and time.monotonic() < deadline:
            time.sleep(0.2)
            if (now := self.file.read_if_there()) not in (seen, None):
                raise self.taken()
            seen = now
        self.file.write(self._beat())
        time.sleep(0.3)  # of two that found it expired, the later writer wins
        if not (self.file.read_if_there() or b"").startswith(self.token.encode()):
            raise self.taken()

    def _renew(self) -> None:
        while not (self.lost or self._done.wait(_RENEW_SECONDS)):
            with suppress(CnvscaleError):  # the run's own writes report a storage fault
                if not (self._is_lost() or self._done.is_set()):
                    self.file.write(self._beat())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._done.set()
        self._thread.join()
        with suppress(CnvscaleError):  # then it expires by itself, and the next run clears the desk
            if not self._is_lost():
                self.file.remove()
            self.desk.remove_folder()
        # Whatever else went wrong then came of that.
        if self.lost and isinstance(error, Exception):
            raise self.overtaken() from None
