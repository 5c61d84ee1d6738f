"""The page in headless Chromium."""

from pathlib import Path

import numpy as np
import pytest

from tests import toolchains
from tests.examples.random_weights import random_weights, resnet18_shapes
from tests.explain.pages import HOSTILE, contents_of, page_of, write_fg, write_onnx

pytestmark = pytest.mark.browser

VIEWS = "Graph", "Source", "Passes", "Roofline", "Arena"
LEVELS = "graph", "fused", "kernel", "source", "asm"
RESNET = Path(__file__).parents[2] / "examples/resnet18.fg"


@pytest.fixture(scope="module")
def browser():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        toolchains.missing("playwright is not installed; make test-browser")
    chromium = toolchains.program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """The test fails if a script does, or if the page asks for anything but itself."""
    page, problems, requests = browser.new_page(), [], []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(arguments):
        page.goto(page_of(arguments).as_uri())
        return page

    yield open_page
    assert (problems, requests) == ([], [page.url])
    page.close()


def show(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    return page.locator(f"{'main' if name in VIEWS else 'aside'} > .panel:visible")


def heading(page):
    return page.locator("aside h2").inner_text()


def test_a_line_shows_its_kernel_down_to_assembly(opened):
    page = opened(f"{write_fg()} --arch x86-64-v3")
    show(page, "Source").get_by_role("button", name="y = mix(b) + x").click()
    assert heading(page).startswith("Kernel 1")
    for level, text in zip(
        LEVELS, ("graph.map", "nest.kernel", "scf.for", "define", "retq"), strict=True
    ):
        assert text in show(page, level).inner_text()

    page.get_by_role("button", name="return exp(x) * 2").click()
    page.locator("aside .chip", has_text="0").click()
    assert heading(page).startswith("Kernel 0")
    assert page.locator(".line.chosen").count() == 3


def test_groups_dots_and_tensors_lead_to_kernels(opened):
    page = opened(f"{write_fg()} --profile --runs 1")
    groups = show(page, "Graph").locator(".group")
    assert groups.nth(1).locator(".node text").all_text_contents() == ["exp", "mul", "add"]
    groups.nth(1).click()
    assert "scan needs a kernel to itself" in page.locator(".facts").inner_text()
    assert "Measured" in page.locator(".facts").inner_text()
    show(page, "Arena").locator(".tensor").click()
    assert heading(page).startswith("Kernel 0")
    plot = show(page, "Roofline")
    assert [plot.locator(x).count() for x in (".dot.estimated", ".dot.measured", ".roof")] == [
        2
    ] * 3
    plot.locator(".dot:not(.chosen)").first.dispatch_event("click")
    assert heading(page).startswith("Kernel 1")


def test_it_steps_from_kernel_to_kernel(opened):
    page = opened(write_fg())
    page.get_by_role("button", name="Next").click()
    assert heading(page).startswith("Kernel 1")
    assert page.get_by_role("button", name="Next").count() == 0
    page.get_by_role("button", name="kernel 0", exact=True).click()
    assert heading(page).startswith("Kernel 0")


def test_a_pass_shows_its_change(opened):
    panel = show(opened(write_fg()), "Passes")
    panel.get_by_role("button", name="graph-to-nest").click()
    assert "graph.scan" in panel.locator("pre.removed").first.inner_text()
    assert "nest.compute" in panel.locator("pre.added").first.inner_text()
    panel.get_by_role("button", name="winograd").click()
    assert "It changed nothing" in panel.inner_text()


@pytest.mark.parametrize("write", [write_fg, write_onnx])
def test_names_and_source_stay_text(opened, write):
    page = opened(write(HOSTILE))
    for name in (*LEVELS, *VIEWS):
        show(page, name)
    assert HOSTILE in show(page, "Source").text_content()
    assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("graph g(x: f32[0]) { return x }", ""),
        ("graph g() { return arange(4) }", ""),
        ("graph g(x: f32[n]) { return exp(x), sum(x) }", "-t stablehlo"),
        ("graph g(x: f32[n]) { return exp(x), sum(x) }", "-t webgpu --arch portable"),
    ],
)
def test_every_view_of_an_unusual_model(opened, text, options):
    Path("g.fg").write_text(text)
    page = opened(f"g.fg {options}")
    for name in VIEWS:
        assert show(page, name).text_content()


def test_no_two_groups_of_a_network_overlap(opened):
    np.savez("w.npz", **random_weights(resnet18_shapes()))
    page = opened(f"{RESNET} --weights w.npz --dim batch=1")
    boxes = page.locator(".group > rect").evaluate_all(
        "all => all.map(x => x.getBoundingClientRect())"
    )
    assert len(boxes) == len(contents_of(Path("page.html"))["kernels"]) > 20
    for n, a in enumerate(boxes):
        for b in boxes[:n]:
            assert (
                a["top"] > b["bottom"]
                or b["top"] > a["bottom"]
                or a["left"] > b["right"]
                or b["left"] > a["right"]
            )
