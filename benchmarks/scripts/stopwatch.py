"""Run a shell command; print its wall time in seconds and its peak resident bytes.

A child's ru_maxrss starts at its parent's peak, so the parent has to be this minimal process and
not the benchmark, which has held whole tables.
"""

import os
import sys
import time

start = time.perf_counter()
pid = os.posix_spawn("/bin/sh", ["sh", "-c", sys.argv[1]], os.environ)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
