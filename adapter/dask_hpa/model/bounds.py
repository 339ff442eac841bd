"""What a tenant's reply may hold. Each bound is well above real use, and is checked in decoding."""

from typing import Annotated

from msgspec import Meta

MAX_WORKERS, MAX_KINDS, MAX_RESOURCES, MAX_TEXT = 10_000, 256, 32, 300
MAX_COUNT, MAX_SECONDS, MAX_AMOUNT = 10**9, 1e10, 1e18

Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Positive = Annotated[int, Meta(gt=0, le=MAX_COUNT)]
Serial = Annotated[int, Meta(ge=0, lt=1 << 53)]
Bytes = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Amount = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Resources = Annotated[
    dict[Text, Annotated[float, Meta(gt=1e-10, le=MAX_AMOUNT)]], Meta(max_length=MAX_RESOURCES)
]
Words = Annotated[tuple[Text, ...], Meta(max_length=64)]
