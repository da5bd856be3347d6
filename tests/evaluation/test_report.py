import pytest

import penchant as pc
from tests.logs import random_log

HOSTILE = '<script>document.title="ran"</script><img src=x onerror=alert(1)> $\\frac{ 日本'


@pytest.fixture(scope="module")
def board():
    data = pc.read(random_log(100, 30), items={"item_id": range(500, 530), "title": [HOSTILE] * 30})
    return pc.compare(data, {HOSTILE: "ials", "mf": "mf"})


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_opens_offline_with_no_errors_and_text_stays_text(browser, board, tmp_path, width):
    board.to_html(path := tmp_path / "report.html")
    page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
    complaints, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [path.as_uri()])
    assert page.locator("script").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    shown = page.inner_text("body")
    for stated in (
        HOSTILE,
        board.summary,
        board.settings.split,
        "rated 3.8 or more",
        "Hits over k",
        "Tail items",
        "a typical user",
    ):
        assert stated in shown


def test_the_notebook_views_escape_text(board):
    assert "<script>" not in board._repr_html_() + board[HOSTILE]._repr_html_()


def test_the_smallest_data_still_gets_a_report():
    board = pc.compare([(1, "a"), (2, "b")], k=1, test=pc.read([(1, "b")]))
    assert "Method" in board.to_html()
