"""Reads schedulers over HTTP. All that knows Dask's routes and versions is here."""

from dask_hpa.scrape.errors import ScrapeError
from dask_hpa.scrape.http import Target, open_session
from dask_hpa.scrape.scraper import Scraper

__all__ = ["ScrapeError", "Scraper", "Target", "open_session"]
