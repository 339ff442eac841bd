"""Pickle a result as a stream, to weigh it or to send it. This runs in a worker.

Dask's size for an object that wraps arrays is a few bytes. Its transfer builds the whole pickle in memory at
both ends, and for a list it adds a header to each item. A stream needs next to nothing beyond the object.
"""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from dask_hpa.inpod.devices import DEVICE_PACKAGES
from dask_hpa.inpod.room import SAFE_SHARE, NoRoom, Room
from dask_hpa.inpod.weight import FULL, Weight

CHUNK = 2**20
SLACK = 16 * CHUNK  # What even a full worker may use to get rid of a result.
LARGEST_FRAME = 2**17  # Pickle gathers small objects into frames, and writes large ones as they are.
REDUCERS = ("__reduce__", "__reduce_ex__", "__getstate__")
# Their objects hand pickle their contents as they are. Those on a device are seen to by `Scale`.
COPY_FREE_PACKAGES = {"builtins", "collections", "numpy", "pandas", "pyarrow", "sklearn", *DEVICE_PACKAGES}


def package_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def array_bytes(value: Any) -> int:
    """Zero for what only holds arrays, such as a model."""
    from distributed.sizeof import safe_sizeof

    size = getattr(value, "nbytes", None)
    if isinstance(size, int):
        return size
    return int(safe_sizeof(value)) if hasattr(value, "memory_usage") else 0


class Scale:
    """The file that a result is pickled into. It raises NoRoom before the pickling fills the worker."""

    def __init__(self, room: Room, send: Callable[[Any], None] | None = None) -> None:
        self.room, self.send = room, send
        self.size = self.loose = self.framed = self.piece = self.checked = 0
        self.device = self.arrays = self.device_objects = 0
        self.value: Any = None
        self.packages: set[str] = set()

    def write(self, piece: Any) -> None:
        view = pickle.PickleBuffer(piece).raw()
        self.size += len(view)
        if not (isinstance(piece, pickle.PickleBuffer) or piece is self.value):
            self.loose += len(view)
            self.piece = max(self.piece, len(view))
            self.framed += len(view) * (len(view) < LARGEST_FRAME)
        if self.size - self.checked > CHUNK:
            self.checked = self.size
            self.make_sure_of(0)
        if self.send:
            self.send(view)

    def make_sure_of(self, more: int) -> None:
        growth = max(0, self.room.used() - self.room.began)
        if growth + more > SLACK:
            # Pickle's table of the objects that it has seen grows in leaps.
            self.room.check(more + min(2 * growth, 8 * self.framed), self.loose)

    def dump(self, value: Any, plain: bool) -> None:
        """Writes a tuple of the value, since an empty one stands for a result that is gone."""
        self.value, tight = value, 2 * self.room.began > SAFE_SHARE * self.room.limit
        (CarefulPickler if tight else ScalePickler)(self, plain).dump((value,))

    def stand_in(self, value: Any) -> bool:
        """Sees each object that is not built in. Returns whether weighing may leave it out."""
        self.packages.add(package := package_of(value))
        if package in DEVICE_PACKAGES or hasattr(type(value), "__cuda_array_interface__"):
            self.device_objects += 1
            size = array_bytes(value)
            self.arrays += bool(size)
            if size and "cpu" not in str(getattr(value, "device", "")).lower():
                self.device += size
                if not self.send:
                    return True
        elif type(value).__name__ == "ndarray" and (not value.flags.forc or value.dtype.kind in "mMO"):
            size = value.nbytes
        else:
            return False
        self.make_sure_of(size)  # It is copied before it is written.
        return False


class ScalePickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, scale: Scale, plain: bool) -> None:
        super().__init__(scale, protocol=5)
        self.scale, self.plain = scale, plain

    def reducer_override(self, value: Any) -> Any:
        if self.scale.stand_in(value):
            return int, ()
        return (not self.plain and reduce_by_dask(value)) or super().reducer_override(value)


class CarefulPickler(ScalePickler):
    """For a worker so full that one copy of an object might kill it. It is slower, since it looks at each.

    An object whose bulk only its C library knows of, and that pickles it in one piece, can't be foreseen.
    """

    def reducer_override(self, value: Any) -> Any:
        """A class that pickles itself may first turn all that it holds into bytes."""
        from distributed.sizeof import safe_sizeof

        kind = type(value)
        own_way = any(getattr(kind, name, None) is not getattr(object, name, None) for name in REDUCERS)
        if own_way and package_of(value) not in COPY_FREE_PACKAGES:
            size = max(safe_sizeof(value), safe_sizeof(getattr(value, "__dict__", None)))
            if size > CHUNK:
                self.scale.make_sure_of(size)
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> None:
        """Pickle copies a string before it writes it."""
        if type(value) is str and len(value) > CHUNK:
            self.scale.make_sure_of(len(value) * (1 if value.isascii() else 4))


def reduce_by_dask(value: Any) -> Any:
    """For what only Dask can serialize, such as an HDF5 dataset."""
    from distributed.protocol.serialize import dask_serialize, deserialize, serialize

    try:
        dask_serialize.dispatch(type(value))
    except TypeError:
        return None
    header, frames = serialize(value, serializers=("dask", "pickle"), on_error="raise")
    return deserialize, (header, [pickle.PickleBuffer(frame) for frame in frames])


def weigh(value: Any, counted: int, room: Room, has_device: bool) -> Weight:
    """`counted` is Dask's size, which is the truer one for a list of small objects."""
    flaw = ""
    for plain in (True, False):
        scale = Scale(room)
        try:
            scale.dump(value, plain)
        except NoRoom:
            return Weight(max(counted, scale.size), max(counted, scale.loose), flaw=FULL)
        except Exception as error:
            flaw = flaw or repr(error)[:200]
            continue
        size = max(counted, scale.size + scale.device)
        # A type of those packages in which no array could be found may be on the device as a whole.
        device = size if scale.device_objects and not scale.arrays else scale.device
        packages = " ".join(sorted(scale.packages))
        return Weight(size, scale.loose + scale.device, scale.piece, device * has_device, plain, packages)
    return Weight(counted, flaw=flaw)
