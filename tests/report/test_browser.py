"""The page, opened from a file in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from fclbench.results.report import report
from support.records import write_records
from support.reports import HOSTILE, full_record

# Chromium would otherwise look for updates of its own.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = {"fedavg": (0.095, 0.4), HOSTILE: (0.5, None), "fedqcl": (0.8, -0.1)}
    records = [
        full_record(name, seed, accuracy + seed / 100, forgetting=forgetting, queue=1, minute=1)
        for name, (accuracy, forgetting) in rows.items()
        for seed in range(3)
    ]
    for alpha in (0.1, 10.0):
        records += [
            full_record(name, scenario=HOSTILE, settings={"alpha": alpha}, rounds=[])
            for name in ("fedavg", HOSTILE)
        ]
    (page,) = report(write_records(folder, records), html=folder / "report.html")
    return page.as_uri()


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser, address):
    """Whatever a test does, the page must neither complain nor ask for anything."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    page.goto(address)
    yield page
    page.close()
    assert complaints == []
    assert {url for url in requests if not url.startswith("data:")} == {address}


def strategies(page):
    names = page.locator(".leaderboard:visible tbody th").all_text_contents()
    return [name.rstrip(" †") for name in names]


def sort_by(page, column):
    page.locator(".leaderboard:visible thead button", has_text=column).click()
    return strategies(page)


def test_a_click_sorts_by_number_and_another_reverses(page):
    assert strategies(page) == ["fedqcl", HOSTILE, "fedavg"]
    assert sort_by(page, "accuracy") == ["fedavg", HOSTILE, "fedqcl"]
    assert sort_by(page, "accuracy") == ["fedqcl", HOSTILE, "fedavg"]
    assert sort_by(page, "strategy") == [HOSTILE, "fedavg", "fedqcl"]


def test_what_is_undefined_sorts_last_either_way(page):
    assert sort_by(page, "forgetting") == ["fedqcl", "fedavg", HOSTILE]
    assert sort_by(page, "forgetting") == ["fedavg", "fedqcl", HOSTILE]


def test_the_switch_shows_one_view_and_the_address_keeps_it(page):
    heading = page.locator("h2:visible")
    expect(heading).to_have_text("digits, profile quick")
    page.select_option("#switch", label=f"{HOSTILE} · quick · alpha=0.1")
    expect(heading).to_have_text(f"{HOSTILE}, profile quick")
    page.select_option("#switch", label="Sweeps")
    page.reload()
    expect(heading).to_have_text("Sweeps")
    page.go_back()
    expect(heading).to_have_text(f"{HOSTILE}, profile quick")


def test_a_name_that_is_markup_stays_text(page):
    assert page.locator("script").count() == 1
    assert HOSTILE in page.locator(".legend:visible button").all_text_contents()
    assert any(text.startswith("<script>") for text in page.locator("svg text").all_text_contents())
    page.locator(".row:visible summary", has_text=HOSTILE).click()
    expect(page.locator("pre:visible")).to_contain_text(f"--strategy '{HOSTILE}.py'")


def test_picking_a_row_fades_the_others_in_the_figures(page):
    marks = page.locator("[data-chart=stream-accuracy]:visible")
    page.locator(".legend:visible button", has_text="fedqcl").first.click()
    expect(marks.locator("g[data-row='1']").first).to_have_css("opacity", "0.15")
    expect(marks.locator("g[data-row='0']").first).to_have_css("opacity", "1")
    expect(marks.locator("g[data-row='0'] title").first).to_have_text("fedqcl")


def test_no_view_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for index in range(page.locator("#switch option").count()):
        page.select_option("#switch", index=index)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
