import contextlib
import os
import shutil

from playwright.async_api import async_playwright

_NO_CALLS_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_ONCE_DRAWN = "async (chart) => { while (!chart.onpointermove) await new Promise(requestAnimationFrame) }"


@contextlib.asynccontextmanager
async def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "install Chromium, or give its path in CHROMIUM"
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=_NO_CALLS_HOME) as browser,
    ):
        yield browser


async def point_at(chart, share):
    """Moves the pointer to that share of the chart's width."""
    await chart.evaluate(_ONCE_DRAWN)
    await chart.scroll_into_view_if_needed()
    box = await chart.bounding_box()
    await chart.page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=5)
