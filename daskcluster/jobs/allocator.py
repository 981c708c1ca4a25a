"""A preload for our own worker processes, which lets them reuse the memory of one batch for the next.

Dask has glibc return every freed block above 64 kB to the system. Each array of each batch then starts
with page faults, which take about as long as the work itself.
"""

import ctypes
import platform

# The parameters' numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MOST_IDLE_BYTES, _LARGEST_REUSED_BYTES = 96 * 2**20, 32 * 2**20


def dask_setup(_worker: object) -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, _MOST_IDLE_BYTES)
        mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
