"""The dashboard's page in Chromium, from a real scheduler and probe. Screenshots go to build/screenshots."""

import asyncio
import contextlib
import re
import time
from pathlib import Path

import pytest
from aiohttp import web
from distributed import Scheduler
from playwright.async_api import expect

from dask_hpa.model.advice import Advice
from dask_hpa.reasons import Cause, because
from dask_hpa.report.picture import picture
from dask_hpa.scrape import Scraper, Target, open_session
from tests.browser.chromium import chromium, point_at
from tests.scripts import PROBE
from tests.unit.pictures import HOSTILE, status

SCREENSHOTS = Path(__file__).parents[2] / "build/screenshots"
ANSWER = "dask-cpu has 7 pods because that is its maximum"
GROWTH = "from 1 to 7 because 240 tasks were waiting"

expect.set_options(timeout=60_000)


class Site(contextlib.AsyncExitStack):
    """A scheduler, what the adapter does for its page, and a browser's tab."""

    async def start(self, prefix="", dashboard=True, **look):
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "preload": [str(PROBE)]}
        self.scheduler = Scheduler(dashboard=dashboard, http_prefix=prefix or "/", **options)
        await self.enter_async_context(self.scheduler)
        port = self.scheduler.http_server.port
        self.url, self.session = (
            f"http://127.0.0.1:{port}{prefix}",
            await self.enter_async_context(open_session()),
        )
        self.words = lambda now: picture([status(now)], now)
        self.callback(
            asyncio.create_task(self._adapt(Scraper(self.session, Target("127.0.0.1", port)))).cancel
        )
        browser = await self.enter_async_context(chromium())
        self.tab, self.faults, self.fetched = await browser.new_page(**look), [], []
        self.tab.on("pageerror", self.faults.append)
        self.tab.on("dialog", self.faults.append)
        self.tab.on("request", lambda request: self.fetched.append(request))
        return self.tab

    async def _adapt(self, scraper):
        while True:
            reading = await scraper.read()
            if reading.waits.watched:
                page = self.words(time.time())
                await scraper.advise(Advice(reading.scheduler_id, reading.waits.turn, page=page))
            await asyncio.sleep(0.2)

    async def proxy(self, path):
        """Like Dask Gateway's, it strips `path`. Its /lab has the page in a frame like JupyterLab's."""

        async def forward(request):
            url = f"{self.url}/{request.match_info['rest']}"
            headers = {"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Prefix": path}
            async with self.session.get(url, headers=headers, allow_redirects=False) as reply:
                return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())

        async def lab(request):
            sandbox = "allow-scripts allow-same-origin"
            frame = f'<iframe sandbox="{sandbox}" src="{path}/dask-hpa" width=600 height=700></iframe>'
            return web.Response(text=frame, content_type="text/html")

        app = web.Application()
        app.add_routes([web.get(path + "/{rest:.*}", forward), web.get("/lab", lab)])
        await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
        self.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    def only_read_from(self, url):
        assert {r.method for r in self.fetched} == {"GET"}
        assert [r.url for r in self.fetched if not r.url.startswith((url, "data:"))] == []


@pytest.fixture
async def site():
    async with Site() as site:
        yield site
        assert site.faults == []


async def tooltip(page, share):
    await point_at(page.locator(".chart").first, share)
    return page.get_by_role("tooltip")


@pytest.mark.parametrize("prefix", ["", "/team/a"])
async def test_the_dashboard_leads_to_the_page_and_a_step_gives_its_cause(site, prefix):
    tab = await site.start(prefix)
    await tab.goto(f"{site.url}/workers")
    await tab.get_by_role("link", name="Autoscaling").click()
    await expect(tab.locator("h2")).to_contain_text(ANSWER)
    await expect(await tooltip(tab, 0.38)).to_contain_text("9 wanted, 6 starting, 1 working")
    await expect(await tooltip(tab, 0.9)).to_contain_text(GROWTH)
    await expect(await tooltip(tab, 0.15)).to_have_text(re.compile(r"1 wanted, 0 starting, 1 working\.$"))
    site.only_read_from(site.url)


async def test_it_works_behind_a_proxy_that_strips_a_path_and_in_a_frame(site):
    tab = await site.start()
    proxy = await site.proxy(path := "/services/dask-gateway/clusters/ns.abc")
    await tab.goto(f"{proxy}{path}/dask-hpa/")
    await expect(await tooltip(tab, 0.9)).to_contain_text(GROWTH)
    site.only_read_from(proxy + path)
    await tab.goto(f"{proxy}/lab")
    await expect(await tooltip(tab.frame_locator("iframe"), 0.9)).to_contain_text(GROWTH)


async def test_with_no_bokeh_it_has_all_but_the_chart(site):
    tab = await site.start(dashboard=False)
    await tab.goto(f"{site.url}/dask-hpa")
    for words in (ANSWER, GROWTH, "held: hosts an actor", "needs Bokeh"):
        await expect(tab.locator("main")).to_contain_text(words)


async def test_it_updates_itself_and_says_who_is_silent(site):
    tab = await site.start()
    await tab.goto(f"{site.url}/dask-hpa")
    await tab.locator("summary").click()
    site.words = lambda now: ""
    await expect(tab.get_by_role("status")).to_contain_text("dask-hpa has been silent")
    await expect(tab.get_by_role("status")).to_contain_text("This is how things stood at")
    await tab.screenshot(path=SCREENSHOTS / "silent.png")
    site.words = lambda now: picture([status(now, pods=())], now)
    await expect(tab.get_by_role("status")).to_be_empty()
    await expect(tab.locator(".pods")).to_contain_text("There are none.")
    await expect(tab.locator(".details")).to_be_visible()
    site.words = lambda now: '{"version": 2}'
    await expect(tab.get_by_role("status")).to_contain_text("newer than this scheduler's probe")
    await site.scheduler.close()
    await site.scheduler.http_server.close_all_connections()  # As the end of its process would.
    await expect(tab.get_by_role("status")).to_contain_text("The scheduler does not answer")


async def test_a_finger_gets_the_cause_too(site):
    tab = await site.start(has_touch=True, is_mobile=True, timezone_id="Asia/Kolkata")
    await tab.goto(f"{site.url}/dask-hpa")
    await expect(await tooltip(tab, 0.15)).not_to_contain_text(GROWTH)
    await tab.locator(".chart").tap()
    await expect(tab.get_by_role("tooltip")).to_contain_text(GROWTH)


async def test_names_stay_text(site):
    tab = await site.start(viewport={"width": 375, "height": 700})
    reasons = (because(Cause.IMAGE_PULL, HOSTILE),)
    site.words = lambda now: picture([status(now, HOSTILE + "x" * 200, HOSTILE, reasons=reasons)], now)
    await tab.goto(f"{site.url}/dask-hpa")
    markup = HOSTILE.removesuffix(" \u202e")
    for part in (".why", ".pods", ".changes", ".details"):
        await expect(tab.locator(part)).to_contain_text(markup)
    await expect(await tooltip(tab, 0.9)).to_contain_text(markup)
    assert await tab.locator("img").count() == 0
    assert await tab.evaluate("document.body.scrollWidth") <= 375
    site.only_read_from(site.url)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 375])
async def test_it_fits_a_laptop_and_a_phone(site, width, scheme):
    tab = await site.start(viewport={"width": width, "height": 900}, color_scheme=scheme)
    fault = because(Cause.IMAGE_PULL, "the image dask:lates can't be pulled", "correct its name")
    site.words = lambda now: picture([status(now), status(now, "dask-gpu", reasons=(fault,))], now)
    await tab.goto(f"{site.url}/dask-hpa")
    await expect(tip := await tooltip(tab, 0.95)).to_be_in_viewport(ratio=1)
    await expect(tip).to_contain_text(GROWTH)
    await tab.screenshot(path=SCREENSHOTS / f"{width}-{scheme}.png")
    assert await tab.evaluate("document.documentElement.scrollWidth") <= width
    paper = "rgb(255, 255, 255)" if scheme == "light" else "rgb(22, 24, 29)"
    await expect(tab.locator("body")).to_have_css("background-color", paper)
