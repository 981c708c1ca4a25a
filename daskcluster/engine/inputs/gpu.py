"""CuPy arrays at the door. CuPy is imported by those who have such an array, never for others."""

import sys

from daskcluster.engine.inputs.lazy import Data


def is_on_gpu(X: Data) -> bool:
    """Whether X is a CuPy array, or a Dask array of such chunks."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(getattr(X, "_meta", X), cupy.ndarray)


def on_host(X: Data) -> Data:
    """A CuPy array as a NumPy one. Anything else is returned as it is."""
    return X.get() if is_on_gpu(X) and not hasattr(X, "_meta") else X


def gpu_memory() -> tuple[str, int]:
    """The bus address of this process's GPU, and its bytes."""
    import cupy

    device = cupy.cuda.Device()
    return device.pci_bus_id, device.mem_info[1]
