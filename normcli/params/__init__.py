"""The fitted parameters, and their JSON file."""

from normcli.params.legacy_pickle import PickledColumn as Column  # the path that old pickles name

__all__ = ["Column"]
