"""Runs the demo and takes the README's picture of the page: `make screenshot`."""

import asyncio
import io
import re
import subprocess
import sys

from PIL import Image
from playwright.async_api import expect

from tests.browser.chromium import chromium, point_at


async def photograph(url):
    async with chromium() as browser:
        tab = await browser.new_page(viewport={"width": 1250, "height": 850})
        await tab.goto(url)
        await expect(tab.locator("main")).not_to_have_class("old", timeout=60_000)
        await point_at(tab.locator(".chart").first, 0.2)
        await tab.get_by_role("tooltip").wait_for()
        return await tab.screenshot()


def main(path):
    command = [sys.executable, "-m", "dask_hpa", "demo", "--keep"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            for line in demo.stdout:
                print(line, end="")
                if ended := re.match(r"See why .* (http://\S+)", line):
                    picture = asyncio.run(photograph(ended[1]))
                    return Image.open(io.BytesIO(picture)).quantize(64).save(path, optimize=True)
            sys.exit("the demo ended early")
        finally:
            demo.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
