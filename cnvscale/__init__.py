"""Copy-number variants from whole-genome short reads. `call` runs the job; `open` gives its results again."""

import importlib
from typing import TYPE_CHECKING, Any

from cnvscale.errors import CnvscaleError, SamplesFailedError
from cnvscale.version import VERSION

if TYPE_CHECKING:
    from cnvscale.api import call, demo, demo_tumour, open, remove, status
    from cnvscale.results import Results
    from cnvscale.stages import normalise, segment

__version__ = VERSION
__all__ = [
    "CnvscaleError",
    "Results",
    "SamplesFailedError",
    "call",
    "demo",
    "demo_tumour",
    "normalise",
    "open",
    "remove",
    "segment",
    "status",
]


def __getattr__(name: str) -> Any:
    """The libraries behind the API load when it is first used, so that `cnvscale --help` is quick."""
    if name in __all__:
        module = "stages" if name in ("normalise", "segment") else "api"
        return getattr(importlib.import_module(f"cnvscale.{module}"), name)
    raise AttributeError(f"module 'cnvscale' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
