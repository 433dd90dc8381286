"""Normalize tables for machine learning, and turn predictions back into real units."""

from typing import TYPE_CHECKING

from normcli.errors import DataError, NormcliError, ParamsError, UsageError
from normcli.version import __version__ as __version__

if TYPE_CHECKING:
    from normcli.api import Params, Reading, fit, load

__all__ = [
    "DataError",
    "NormcliError",
    "Params",
    "ParamsError",
    "Reading",
    "UsageError",
    "fit",
    "load",
]


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'normcli' has no attribute {name!r}")
    from normcli import api

    return getattr(api, name)
