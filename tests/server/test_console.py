import polars as pl
import pytest
from playwright.sync_api import expect

import penchant as pc

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.method == "GET" or problems.append(request))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request))
    yield page
    page.close()
    assert not problems


def test_titles_stay_text_through_a_whole_visit(page, launch, model, shop):
    items = shop["items"].with_columns(title=pl.col("title") + HOSTILE)
    pc.fit(pc.read(shop["source"], items=items), "ials").save(model)
    server = launch("serve", model, PENCHANT_READ_KEY="r" * 16)
    page.goto(server.url)
    page.fill("#key", "r" * 16)
    page.press("#key", "Enter")
    expect(page.locator("#list li")).to_have_count(10)
    expect(page.locator("#history li").first).to_contain_text(HOSTILE)

    page.fill("#user", "")
    page.fill("#search", "pro dome")
    expect(page.locator("#found li")).to_have_count(1)
    page.click("#found >> text=Add")
    expect(page.locator("#list li").first).to_contain_text(f"Because you liked Pro Dome Tent{HOSTILE}")
    page.click("#found >> text=Similar")
    expect(page.locator("#similar li")).to_have_count(10)
    page.fill("#explore", "0.5")
    expect(page.locator("#list .source", has_text="explore")).to_have_count(5)
    page.fill("#where", "colour=red")
    page.press("#where", "Enter")
    expect(page.locator("#problem")).to_contain_text("no column 'colour'")
    assert (page.title(), page.locator("main img, main script").count()) == ("Penchant", 0)
    assert not len(pc.read(items=items, store=model.with_name("shop.events.db")))


def test_the_demo_serves_its_shop_with_scores_and_offline_docs(page, launch):
    server = launch("demo", "--serve")
    page.goto(server.url)
    expect(page.locator("#verdict")).to_contain_text("times popularity's")
    expect(page.locator("#scores")).to_contain_text("item-knn")
    page.click("text=API")
    expect(page.locator("main")).to_contain_text("POST /v1/events")
