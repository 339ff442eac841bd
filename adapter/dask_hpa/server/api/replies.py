"""JSON replies, and errors as the `Status` objects whose message an HPA shows in its events."""

import msgspec
from aiohttp import web

REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    500: "InternalError",
    503: "ServiceUnavailable",
}


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def bearer_token(request: web.BaseRequest) -> bytes:
    """Empty if the request has none."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""


def reply(body: object, code: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=code, content_type="application/json")


def refuse(code: int, message: str) -> web.Response:
    """Never with Retry-After: client-go would wait and retry, holding one of the HPA's few workers."""
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return reply(status | {"reason": REASONS[code], "code": code, "message": message}, code)
