"""A BCF as the text of a VCF."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice

from cnvscale.errors import CnvscaleError
from cnvscale.storage import Location, scratch_folder

MAGIC = b"BCF\2"
_RECORDS = 1000  # in a piece; those of a cohort are long
_HEAD = 1 << 16  # a whole BGZF block


def is_bcf(file: Location) -> bool:
    """A remote file is known by its name, since a server of text need not give byte ranges."""
    if file.remote:
        return file.name.lower().endswith(".bcf")
    size = file.stat()[0]
    head = file.read(0, min(size, _HEAD)) if size else b""
    with suppress(zlib.error):
        head = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, len(MAGIC))
    return head.startswith(MAGIC)


def as_vcf(file: Location) -> Iterator[bytes]:
    import pysam  # reading results does without it

    with ExitStack() as stack:
        path = file.url
        if file.remote:
            path = str(stack.enter_context(scratch_folder()) / "copy.bcf")
            with open(path, "wb") as copy:
                copy.writelines(data for _, data in file.stream(0, file.stat()[0]))
        try:
            with pysam.VariantFile(path) as records:
                yield str(records.header).encode()
                while text := "".join(map(str, islice(records, _RECORDS))):
                    yield text.encode()
        except (OSError, ValueError):
            raise CnvscaleError(f"{file}: the BCF is damaged or cut short; copy the file again") from None
