"""The dashboard's page /dask-hpa. The adapter words what it shows, and only while someone is looking."""

import math
import sys
import time
from importlib.resources import files
from typing import Any

from distributed.http.scheduler.info import IndividualPlots
from tornado.web import RedirectHandler, RequestHandler

PAGE = "dask-hpa"
PAGE_HTML = files("dask_hpa.inpod.probe").joinpath("page.html").read_text("utf-8")
PAGE_SCRIPT = files("dask_hpa.inpod.probe").joinpath("page.js").read_text("utf-8")
PAGE_POLICY = "default-src 'self' data:; script-src 'self'; style-src 'unsafe-inline'"
PICTURE_LASTS = 1.5  # However many are looking, the adapter is asked no more often.
VIEWER_LASTS = 10.0  # An open page asks several times in this time.


class Page:
    def __init__(self, scheduler: Any) -> None:
        self.picture = "null"  # JSON that is passed on unread, which costs the scheduler next to nothing.
        self.taken = self.asked = self.unanswered_since = -math.inf
        prefix = _dashboard_prefix(scheduler.http_application)
        routes = [
            (f"{prefix}/{PAGE}", PageRoute, {"kind": "text/html", "body": lambda: PAGE_HTML}),
            (f"{prefix}/{PAGE}/page.js", PageRoute, {"kind": "text/javascript", "body": lambda: PAGE_SCRIPT}),
            (f"{prefix}/{PAGE}/v1/picture", PageRoute, {"kind": "application/json", "body": self.show}),
            # Every link is relative, since a proxy may serve the dashboard under a path of its own.
            (f"{prefix}/{PAGE}/", RedirectHandler, {"url": f"../{PAGE}"}),
            (f"{prefix}/individual-plots.json", PlotsWithPage, {"dask_server": scheduler}),
        ]
        scheduler.http_application.add_handlers(r".*", routes)
        if dashboard := sys.modules.get("distributed.dashboard.components.scheduler"):
            _link_to_page(dashboard.env)

    def listening(self) -> bool:
        now = time.monotonic()
        return self.taken < self.asked > now - VIEWER_LASTS and now - self.taken >= PICTURE_LASTS

    def take(self, picture: str) -> None:
        self.picture, self.taken = picture, time.monotonic()

    def show(self) -> str:
        now = time.monotonic()
        if self.asked <= max(self.taken, now - VIEWER_LASTS):
            self.unanswered_since = now
        self.asked = now
        fresh = "true" if now - self.taken < VIEWER_LASTS else "false"
        return f'{{"fresh":{fresh},"waited":{now - self.unanswered_since:.0f},"picture":{self.picture}}}'


def _dashboard_prefix(application: Any) -> str:
    """The scheduler keeps its --dashboard-prefix only in its routes."""
    paths = (rule.matcher.regex.pattern for rule in application.wildcard_router.rules)
    return next((path.removesuffix("/health$") for path in paths if path.endswith("/health$")), "")


def _link_to_page(templates: Any) -> None:
    """Adds the page to the dashboard's navigation, ahead of its menu."""
    loader, menu = templates.loader, '<div class="dropdown">'

    def get_source(environment: Any, name: str) -> tuple[Any, ...]:
        source, *rest = type(loader).get_source(loader, environment, name)
        return source.replace(menu, f'<li><a href="{PAGE}">Autoscaling</a></li>{menu}', 1), *rest

    loader.get_source = get_source
    templates.cache.clear()


class PageRoute(RequestHandler):
    def initialize(self, kind: str, body: Any) -> None:
        self.kind, self.body = kind, body

    def compute_etag(self) -> None:
        return None

    def get(self) -> None:
        self.set_header("Content-Type", f"{self.kind}; charset=utf-8")
        self.set_header("Content-Security-Policy", PAGE_POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")
        self.write(self.body())


class PlotsWithPage(IndividualPlots):
    """JupyterLab's Dask extension offers each entry of this list as a panel."""

    def write(self, chunk: Any) -> None:
        super().write({**chunk, "Autoscaling": f"/{PAGE}"} if isinstance(chunk, dict) else chunk)
