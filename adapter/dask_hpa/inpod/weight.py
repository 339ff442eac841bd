"""What a worker finds when it weighs a result."""

from typing import NamedTuple

FULL = "its worker has no room to pickle it"


class Weight(NamedTuple):
    size: int = 0
    loose: int = 0  # The part that is not in arrays, and that a whole pickle would hold a second time.
    piece: int = 0  # The largest string. While it is loaded, it may be in memory twice.
    device: int = 0  # The part that is in a GPU's memory.
    plain: bool = True  # Pickle can take it. Otherwise it needs a serializer of Dask's.
    packages: str = ""  # Those of the objects in it. A worker that lacks one can't load it.
    flaw: str = ""  # Why it can't be sent.
