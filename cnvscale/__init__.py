"""Copy-number variants from whole-genome short reads. `call` runs the job; `open` gives its results again."""

import importlib
from typing import TYPE_CHECKING, Any

from cnvscale.errors import CnvscaleError, SamplesFailedError
from cnvscale.version import VERSION

if TYPE_CHECKING:
    from cnvscale.api import call, demo, demo_tumour, open, status
    from cnvscale.results import Results

__version__ = VERSION
__all__ = ["CnvscaleError", "Results", "SamplesFailedError", "call", "demo", "demo_tumour", "open", "status"]


def __getattr__(name: str) -> Any:
    """The libraries behind the API load when it is first used, so that `cnvscale --help` is quick."""
    if name in __all__:
        return getattr(importlib.import_module("cnvscale.api"), name)
    raise AttributeError(f"module 'cnvscale' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
