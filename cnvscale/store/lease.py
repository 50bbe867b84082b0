"""One writer at a time. The claim is a file that its owner keeps rewriting, so no two clocks need agree."""

import threading
import time
import uuid
from contextlib import suppress
from types import TracebackType
from typing import Self

from cnvscale.errors import CnvscaleError
from cnvscale.storage import Location

_RENEW_SECONDS = 1.0
_EXPIRY_SECONDS = 5.0


def lease_file(store: Location) -> Location:
    return store / "records/lease"


class Lease:
    def __init__(self, store: Location) -> None:
        self.store, self.file, self.token = store, lease_file(store), uuid.uuid4().hex
        self.lost = False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="cnvscale-lease", daemon=True)

    def _beat(self) -> bytes:
        return f"{self.token} {time.time():.3f}\n".encode()

    def _is_anothers(self) -> bool:
        return not (self.file.read_if_there() or self._beat()).startswith(self.token.encode())

    def taken(self) -> CnvscaleError:
        return CnvscaleError(f"{self.store}: another run is writing here; wait for it, or choose another output folder")

    def __enter__(self) -> Self:
        if not self._create():
            self._take_over()
        self._thread.start()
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
        if self._is_anothers():
            raise self.taken()

    def _renew(self) -> None:
        while not (self.lost or self._done.wait(_RENEW_SECONDS)):
            with suppress(CnvscaleError):  # the run's own writes report a storage fault
                self.lost = self._is_anothers()
                if not (self.lost or self._done.is_set()):
                    self.file.write(self._beat())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._done.set()
        self._thread.join()
        if not self.lost:
            with suppress(CnvscaleError):  # then it expires by itself
                self.file.remove()
