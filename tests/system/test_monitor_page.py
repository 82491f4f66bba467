"""The monitor's page in a browser."""

import numpy as np
from chromium import chromium
from monitored import HOSTILE, INTERVALS, monitored, needs_monitor, write_job
from support import wait_for

pytestmark = needs_monitor

# Points at that value along a plot's axes, and returns what the page then says.
POINT = """
const [name, values] = arguments, [plot] = cards.find((card) => card.name === name).plots;
const { left, top } = plot.canvas.getBoundingClientRect();
const [x, y = 50] = values.map((one, k) => plot.scales[k].place(one));
plot.canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: left + x, clientY: top + y }));
return document.querySelector("#tip").textContent;
"""
# How many pixels of a canvas have a colour, which its frame and its labels don't.
COLOURED = """
const canvas = document.querySelector(arguments[0]);
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
return data.filter((alpha, k) => k % 4 == 3 && alpha && Math.abs(data[k - 1] - data[k - 3]) > 50).length;
"""


def test_the_page_follows_the_job():
    hits = write_job()
    with chromium() as browser, monitored("--monitor-seconds", 86400) as job:

        def text(selector):
            return browser.execute_script("return document.querySelector(arguments[0])?.textContent ?? ''", selector)

        def shows(selector, words):
            wait_for(lambda: words in text(selector), f"{words!r} in {selector}")

        browser.get(job.url)
        coloured = []
        for count in 200, 6000:
            job.send(hits, count)
            channels, energies = (column[:count][hits[0][:count] != 7] for column in hits)
            outside = np.count_nonzero((energies < 0) | (energies > 10))
            entries = f"{len(energies):,} entries" + (f", {outside} outside" if outside else "")
            shows("#rate", f"{count:,} finished")
            shows("#losses", f"{count - len(energies)} failed")
            for name in "spectrum", "image":
                shows(f"[data-name={name}] .current", f"Total{entries}")
                shows(f"[data-name={name}] .recent", f"Last 86400 s{entries}")
            coloured.append(browser.execute_script(COLOURED, "[data-name=image] canvas"))
        assert 0 < coloured[0] < coloured[1] and browser.execute_script(COLOURED, "[data-name=spectrum] canvas") > 1000

        in_bin = np.count_nonzero((energies >= 4) & (energies < 4.5))
        assert browser.execute_script(POINT, "spectrum", [4.25]) == f"x: 4 to 4.5\n{in_bin} entries"
        shows("[data-name=by_run] .current", f"Run 2{np.count_nonzero(hits[0][1000:6000] != 7):,} entries")
        assert browser.execute_script(POINT, "by_run", [0.5]).startswith(f"x: {HOSTILE}\n")
        shows("[data-name=sums]", "no histogram")
        shows("#errors", 'factory "good": a shunned channel.')
        shows("#conditions", INTERVALS)
        shows("#notes", "No sink writes forgotten")
        assert "cpu" in text("#devices") and "image" in text("#factories") and text("#status") == "running"

        assert browser.execute_script("return [document.scripts.length, document.images.length]") == [1, 0]
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map(({ name }) => name)")
        assert fetched and all(address.startswith(job.url) for address in fetched)
        assert browser.get_log("browser") == []

        job.end()
        shows("#status", "no answer")
        assert "finished" in text("#rate")
