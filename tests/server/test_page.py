"""The API page, in a browser that can reach nothing but the server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from likely.server.writes.recommender.export import exported_events

TOKEN, WRITE_TOKEN = "0123456789abcdef", "fedcba9876543210"


def test_the_page_needs_no_internet_takes_a_token_and_runs_its_examples(store, in_process):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with (
        in_process(store, writable=True, token=TOKEN, write_token=WRITE_TOKEN) as client,
        sync_playwright() as playwright,
    ):
        page, elsewhere = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.route(
            lambda url: not url.startswith(f"{client.base_url}/"),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        expect.set_options(timeout=60_000)
        page.goto(f"{client.base_url}/")
        expect(page.get_by_role("status")).to_contain_text("needs its token")
        page.get_by_label("Token").fill(WRITE_TOKEN)
        page.get_by_role("button", name="Use it").click()
        for operation, answer in {
            "recommend_get": '"rank"',
            "events_post": '"accepted": 1',
        }.items():
            block = page.locator(f"#operations-shop-shop_{operation}")
            block.locator(".opblock-summary-control").click()
            block.get_by_role("button", name="Execute").click()
            expect(block.locator(".live-responses-table")).to_contain_text(answer)
        assert elsewhere == []
        assert exported_events(store)["user"].to_list() == ["example-user"]
