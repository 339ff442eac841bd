"""The JSON route for KEDA's `metrics-api` scaler, behind one bearer token."""

import hmac
import logging
import time
from pathlib import Path

from aiohttp import web

from dask_hpa.server.api.answers import Answers
from dask_hpa.server.api.replies import Refusal, bearer_token, reply

log = logging.getLogger(__name__)

PREFIX = "/keda/"
REREAD_AFTER = 1.0


class Keda:
    def __init__(self, answers: Answers, token_file: Path | None) -> None:
        self._answers, self._token_file = answers, token_file
        self._token, self._read_at, self._complaint = b"", float("-inf"), ""

    def handle(self, request: web.BaseRequest) -> web.Response:
        if self._token_file is None:
            raise Refusal(404, "the route for KEDA is off; set the chart's keda.tokenSecret")
        token = self._current_token(self._token_file)
        if not token:
            raise Refusal(503, "the route for KEDA has no token; see the adapter's log")
        if not hmac.compare_digest(bearer_token(request), token):
            raise Refusal(
                401, "send the token of the chart's keda.tokenSecret as `Authorization: Bearer TOKEN`"
            )
        if request.method != "GET":
            raise Refusal(405, "only GET is allowed")
        match request.path.removeprefix(PREFIX).split("/"):
            case ["v1", "namespaces", namespace, "groups", name] if namespace and name:
                try:
                    return reply({"value": self._answers.value(namespace, name)})
                except Refusal as refusal:  # Absent is as unknown as stale: KEDA must hold.
                    raise Refusal(503, str(refusal)) from None
        raise Refusal(404, f"ask for {PREFIX}v1/namespaces/NAMESPACE/groups/NAME")

    def _current_token(self, file: Path) -> bytes:
        if time.monotonic() - self._read_at > REREAD_AFTER:
            self._read_at = time.monotonic()
            try:
                self._token = file.read_bytes().strip()
                complaint = "" if self._token else f"{file} is empty"
            except OSError as error:
                self._token, complaint = b"", str(error)
            if complaint and complaint != self._complaint:
                log.warning("the route for KEDA has no token: %s", complaint)
            self._complaint = complaint
        return self._token
