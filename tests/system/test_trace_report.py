"""report.html and trace.json in headless Chromium, which reaches no network."""

from pathlib import Path

import pytest
from chromium import chromium, webdriver
from support import CPU, steady
from traces import Paje, chain, perfetto, traced

WORKER_ROWS = (67, 100)
HOSTILE = '</script><img src=x onerror="document.title=1"><!--'


@pytest.fixture(scope="module")
def browser():
    with chromium() as made:
        yield made


class Page:
    def __init__(self, browser):
        self.browser = browser
        browser.get_log("browser")
        browser.get(Path("trace/report.html").resolve().as_uri())
        self.canvas = self.find("#timeline")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        return self.find(selector).text

    def point(self, share, y):
        """Moves to that share of the canvas's width."""
        size, actions = self.canvas.size, webdriver.ActionChains(self.browser, duration=0)
        return actions.move_to_element_with_offset(self.canvas, size["width"] * (share - 0.5), y - size["height"] / 2)

    def tip(self, start, share, heights):
        """The first that hovering shows which starts so."""
        for y in heights:
            self.point(share, y).perform()
            if (text := self.find("#tip").text).startswith(start):
                return text
        return ""

    def seconds_shown(self):
        start, unit, _, end, _ = self.text("#range").split()
        return (float(end) - float(start)) * {"s": 1, "ms": 1e-3}[unit]


def test_the_report_zooms_and_hovers(browser):
    _, figures = traced(chain("nap", "nap us=100000 serial=true"), *CPU, "--batch", 2, under=steady(), source__count=6)
    page = Page(browser)
    assert page.text("#diagnosis").startswith('The serial factory "f1" limits the job.')
    assert [row.split()[:3] for row in page.text("#factories").splitlines()[1:]] == [
        ["f0", "cpu", "3"],
        ["f1", "cpu", "3"],
    ]
    parts = page.text("#time").splitlines()[1:]
    assert parts[0].startswith("busy: tasks") and parts[1].startswith(("idle: a serial factory", "idle: the job's end"))
    assert sum(int(row.split()[-2]) for row in parts) == pytest.approx(100, abs=3)
    assert [row.split()[0] for row in page.text("#workers").splitlines()[1:]] == ["cpu0", "cpu1"]
    assert page.text("#graph").splitlines()[::2] == ["source", "f0", "f1", "output"]
    assert page.seconds_shown() == pytest.approx(figures["seconds"], rel=0.05)

    def task_at(share):
        return page.tip("f1\n", share, WORKER_ROWS)

    second = sorted((one for one in perfetto("X", "task") if one["name"] == "f1"), key=lambda one: one["ts"])[1]
    batch = second["args"]["batch"]
    assert f"batch {batch}: 2 events, from run 7, event {2 * batch}" in task_at(0.55)

    picture = page.canvas.screenshot_as_png
    page.point(0.5, 60).click_and_hold().move_by_offset(100, 0).release().perform()
    assert page.seconds_shown() < figures["seconds"] / 8 and page.canvas.screenshot_as_png != picture
    assert f"batch {batch}:" in task_at(0.97)
    page.find("#reset").click()
    page.find("#zoom-in").click()
    assert page.seconds_shown() == pytest.approx(figures["seconds"] / 2, rel=0.05)
    page.find("#critical").click()
    assert page.text("#path").splitlines()[1].startswith("f1 3")
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_names_stay_text(browser):
    job = chain("nap", "affine bad=0")
    folder = Path("x</script>")
    folder.mkdir(parents=True)
    traced(job.rename(folder / "<b>.ini"), *CPU, source__count=1, f0__mark=HOSTILE, status=1)
    page = Page(browser)
    assert page.text("#job") == browser.title == "script>/<b>.ini" and "a bad number" in page.text("#diagnosis")
    assert browser.execute_script("return data.summary.job") == "x</script>/<b>.ini"

    (mark,), spans = perfetto("i"), perfetto()
    begin, end = min(one["ts"] for one in spans), max(one["ts"] + one["dur"] for one in spans)
    width = page.canvas.size["width"]
    share = (150 + (width - 156) * (mark["ts"] - begin) / (end - begin)) / width
    assert mark["name"] == HOSTILE and page.tip(HOSTILE, share, range(WORKER_ROWS[1] + 32, 200, 14))
    assert browser.execute_script("return [document.scripts.length, document.images.length]") == [2, 0]
    assert browser.get_log("browser") == []
    assert HOSTILE.replace('"', "_") in Paje().marks


def test_the_report_of_an_empty_window_opens(browser):
    traced(chain("nap"), *CPU, job__trace_window="none")
    assert Page(browser).text("#diagnosis").startswith("Nothing happened") and browser.get_log("browser") == []


def test_chromiums_own_importer_reads_trace_json(browser):
    traced(chain("nap us=100", "nap us=100", "nap us=100"), *CPU, "--batch", 10)
    browser.get("devtools://devtools/bundled/models/trace/trace.js")
    found = browser.execute_async_script(
        """
        const [text, done] = arguments;
        import(location.href).then(async ({ TraceModel }) => {
          const model = TraceModel.Model.createWithAllHandlers();
          await model.parse(JSON.parse(text).traceEvents);
          const { Renderer, Flows } = model.parsedTrace(0).data ?? model.parsedTrace(0);
          const threads = [...Renderer.processes.values()].flatMap(({ threads }) => [...threads.values()]);
          return {
            tasks: threads.flatMap(({ name, tree }) => [...tree.roots].map(({ entry }) => [name, entry.name])),
            flows: Flows.flows.map((flow) => flow.map(({ name }) => name)),
          };
        }).then(done, (error) => done(error.stack));
        """,
        Path("trace/trace.json").read_text(),
    )
    assert isinstance(found, dict), found
    on_workers = sorted(name for track, name in found["tasks"] if track.startswith("cpu"))
    assert on_workers == ["f0"] * 10 + ["f1"] * 10 + ["f2"] * 10
    assert sorted(flow for flow in found["flows"] if len(flow) == 2) == [["f0", "f1"]] * 10 + [["f1", "f2"]] * 10
