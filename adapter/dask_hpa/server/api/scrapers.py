"""Who may read `/metrics`: the holder of a Kubernetes token that has the right to `get /metrics`."""

import asyncio
import hashlib
import time

from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.server.api.replies import Refusal
from dask_hpa.server.api.review import Reviewer, User
from dask_hpa.text import printable

TOKEN_REVIEWS = path("authentication.k8s.io/v1", "tokenreviews")
LIFETIME = 60.0
REVIEW_WITHIN = 2.0  # Well within a scrape's timeout.
CAPACITY = 256


class Scrapers:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._reviewer = kube, Reviewer(kube)
        self._admitted: dict[bytes, float] = {}  # When each token was last reviewed, by its digest.
        self._turn = asyncio.Lock()  # Anyone can offer a token, and the Lease needs the same connections.

    async def admit(self, token: bytes) -> None:
        """A known token stays good while it can't be reviewed, since the metrics then tell of the outage."""
        digest = hashlib.sha256(token).digest()
        if time.monotonic() - self._admitted.get(digest, float("-inf")) < LIFETIME:
            return
        try:
            async with asyncio.timeout(REVIEW_WITHIN), self._turn:
                await self._review(token)
        except Refusal:
            self._admitted.pop(digest, None)
            raise
        except (KubeError, TimeoutError) as error:
            if digest not in self._admitted:
                cause = printable(str(error)) or "no answer from the Kubernetes API"
                raise Refusal(503, f"dask-hpa can't check the token: {cause}") from None
        self._admitted[digest] = time.monotonic()
        if len(self._admitted) > CAPACITY:
            del self._admitted[min(self._admitted, key=self._admitted.__getitem__)]

    async def _review(self, token: bytes) -> None:
        spec = {"token": token.decode(errors="replace")}
        status = (await self._kube.call("POST", TOKEN_REVIEWS, {"spec": spec}))["status"] if token else {}
        if not status.get("authenticated"):
            raise Refusal(401, "send a service account's token as `Authorization: Bearer TOKEN`")
        found = status["user"]
        extra = tuple((key, tuple(values)) for key, values in found.get("extra", {}).items())
        user = User(found["username"], found.get("uid", ""), tuple(found.get("groups", ())), extra)
        if not await self._reviewer.allows(user, "/metrics"):
            raise Refusal(403, f'"{printable(user.name)}" needs a ClusterRole that allows `get /metrics`')
