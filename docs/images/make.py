"""Draw the manual's images again, from the demo's data: python docs/images/make.py

It runs the code of the pages that save pictures, and photographs the demo's reports in Chromium.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib
from PIL import Image
from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).resolve().parent
PAGES = ("textbook.md", "reports.md")
# Each report, and the element down to which its image reaches.
REPORTS = {
    "anomaly-report": ("ops.html", "table"),
    "recommend-report": ("orders.html", ".grid > div"),
}


def photograph_reports() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1040, "height": 800})
        for name, (file, last) in REPORTS.items():
            page.goto(Path(file).resolve().as_uri())
            box = page.locator(last).first.bounding_box()
            clip = {"x": 0, "y": 0, "width": 1040, "height": box["y"] + box["height"]}
            page.screenshot(path=f"{name}.png", clip=clip, full_page=True)


def main() -> None:
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command in ("demo .", "recommend fit orders.csv -o orders.likely --report orders.html"):
            subprocess.run([sys.executable, "-m", "likely", *command.split()], check=True)
        photograph_reports()
        for page in PAGES:
            text = (IMAGES.parent / page).read_text(encoding="utf-8")
            exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {})
        for file in Path().glob("*.png"):
            small = Image.open(file).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            small.save(IMAGES / file.name, optimize=True)


if __name__ == "__main__":
    main()
