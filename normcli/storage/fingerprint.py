"""Detects from its metadata that a local file has changed."""

import os
import stat
from typing import NamedTuple


class Fingerprint(NamedTuple):
    size: int
    status: os.stat_result | None  # None on a cluster worker

    @classmethod
    def from_status(cls, status: os.stat_result) -> Fingerprint | None:
        """Return None for pipes, devices and files that report size 0, as those in /proc do."""
        is_regular = stat.S_ISREG(status.st_mode) and status.st_size > 0
        return cls(status.st_size, status) if is_regular else None

    def make_portable(self) -> Fingerprint:
        """Keep only the size: another mount has other inode numbers, and may have other times."""
        return self._replace(status=None)

    def describe_change(self, path: str | int) -> str | None:
        """Describe how the file at `path` (or descriptor) has changed, or return None."""
        old = self.status
        try:
            new = os.stat(path)  # noqa: PTH116
        except FileNotFoundError, NotADirectoryError:
            return "it was removed" if old else None  # a worker may never have had it
        if old and not os.path.samestat(old, new):
            return "it was replaced"
        if new.st_size != self.size:
            return f"its size went from {self.size:,} to {new.st_size:,} bytes"
        if old and (old.st_mtime_ns != new.st_mtime_ns or _has_unexplained_ctime(old, new)):
            return "it was modified"
        return None


def _has_unexplained_ctime(old: os.stat_result, new: os.stat_result) -> bool:
    """Return whether ctime changed although the mode, the owner and the link count did not.

    A writer can restore mtime (cp -p) but not ctime, which chmod, chown and ln also update.
    """
    attributes = slice(stat.ST_NLINK, stat.ST_GID + 1)
    has_same_attributes = old.st_mode == new.st_mode and old[attributes] == new[attributes]
    return old.st_ctime_ns != new.st_ctime_ns and has_same_attributes
