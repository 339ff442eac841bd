"""A stand-in for NVML, and arrays that count against it. No real GPU is used."""

NVML = """
import os, types

class NVMLError(Exception):
    pass

NVMLError_LibraryNotFound = NVMLError_DriverNotLoaded = NVMLError_Unknown = NVMLError
NVMLError_NotSupported = NVMLError_NoPermission = NVMLError
NVML_DEVICE_MIG_DISABLE, NVML_DEVICE_MIG_ENABLE = 0, 1

def nvmlInit(): pass
def nvmlDeviceGetCount(): return 1
def nvmlDeviceGetHandleByIndex(index): return index
def nvmlDeviceGetMigMode(handle): return 0, 0
def nvmlDeviceGetName(handle): return b"stand-in"
def nvmlDeviceGetUtilizationRates(handle): return types.SimpleNamespace(gpu=0)

def nvmlDeviceGetMemoryInfo(handle):
    import cupy
    return types.SimpleNamespace(used=cupy.used, total=cupy.TOTAL)
"""

ARRAYS = """
import os

TOTAL, used, peak = int(os.environ["GPU_BYTES"]), 0, 0

class ndarray:
    nbytes = 0

    def __init__(self, nbytes):
        global used, peak
        peak = max(peak, used + nbytes)
        if used + nbytes > TOTAL:
            raise MemoryError("out of memory on the device")
        self.nbytes, used = nbytes, used + nbytes

    def __del__(self):
        global used
        used -= self.nbytes

    def __reduce__(self):
        return ndarray, (self.nbytes,)
"""


def gpu_pod(cluster, folder, size, reported=True):
    image = folder / f"image-{reported}"
    image.mkdir(exist_ok=True)
    (image / "cupy.py").write_text(ARRAYS)
    if reported:
        (image / "pynvml.py").write_text(NVML)
    env = {"GROUP": "gpu", "PYTHONPATH": str(image), "GPU_BYTES": str(size)}
    return cluster.pod("--resources", "GPU=1", env=env)


def peak(pod):
    """The most that was ever asked of its GPU."""
    return pod.cluster.client.run(lambda: __import__("cupy").peak, workers=[pod.address])[pod.address]
