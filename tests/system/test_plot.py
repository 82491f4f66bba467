"""The plot sink. Values are read back from the PNG's pixels, by the tick labels of the same plot as SVG."""

from pathlib import Path

import numpy as np
import pytest
from plots import pixels, scale, texts, tick_value, words
from support import CPU, run, write_h5

JOB = """
[source]
files = in.h5
[sink plot]
tables = a
file = out.svg
"""
BLUE, ORANGE, WHITE, INK = 0x1F68B4, 0xE8731A, 0xFFFFFF, 0x111111


def bins(counts, low=0.0, high=10.0, beyond=(0, 0, 0), **more):
    edges = np.linspace(low, high, len(counts) + 1)
    columns = {name: np.r_[0, values, 0, 0] for name, values in more.items()}
    count = np.r_[beyond[0], counts, beyond[1:]].astype("u8")
    return {"low": np.r_[-np.inf, edges, np.nan], "high": np.r_[edges, np.inf, np.nan], "count": count, **columns}


def image(counts):
    x, y = np.indices(counts.shape).reshape(2, -1)
    return {"x_low": x, "x_high": x + 1, "y_low": y, "y_high": y + 1, "count": counts.ravel()}


def write(run=0, **tables):
    """Each table is one result, or a list of them."""
    lists = {name: results if isinstance(results, list) else [results] for name, results in tables.items()}
    joined = {
        name: ([len(one["count"]) for one in results], {c: np.concatenate([r[c] for r in results]) for c in results[0]})
        for name, results in lists.items()
    }
    write_h5("in.h5", joined, run=run)


def draw(status=0, **keys):
    return run(JOB, *CPU, status=status, **{f"plot__{key}": value for key, value in keys.items()})


def draw_both(**keys):
    draw(**keys)
    draw(file="out.png", **keys)
    return pixels("out.png")


def rows_in(picture, x, colour):
    """Where that column has the colour, in the SVG's units."""
    return (np.flatnonzero(picture[:, int(2 * x)] == colour) + 0.5) / 2


@pytest.mark.parametrize(
    ("values", "log"),
    [([30, 700, 120, 55, 410], False), ([2, 90000, 450, 17, 3000], True), ([1.5, -2, 0.7, 3, -1], False)],
)
def test_each_bin_lies_at_its_value(values, log):
    write(a=bins(values, -5, 5) if min(values) > 0 else bins([1] * 5, -5, 5, sum_w=values))
    picture = draw_both(log=log)
    x, y = scale("out.svg", "x"), scale("out.svg", "y", log)
    found = [rows_in(picture, x(centre + 0.1), BLUE).mean() for centre in (-4, -2, 0, 2, 4)]
    np.testing.assert_allclose(found, y(values), atol=0.6)


def test_a_spike_among_many_bins_shows():
    counts = np.full(50_000, 10)
    counts[31_234] = 900
    write(a=bins(counts, 0, 50_000))
    rows, columns = np.nonzero(draw_both() == BLUE)
    assert abs(rows.min() / 2 - scale("out.svg", "y")(900)) < 2
    assert abs(columns[rows.argmin()] / 2 - scale("out.svg", "x")(31_234)) < 2


def test_error_bars_are_the_root_of_the_squared_weights():
    write(a=bins([4], sum_w=[50.0], sum_w2=[400.0]))
    picture = draw_both(errors=True)
    found = rows_in(picture, scale("out.svg", "x")(5), BLUE)
    np.testing.assert_allclose([found.min(), found.max()], scale("out.svg", "y")([70, 30]), atol=1)


@pytest.mark.parametrize("log", [False, True])
def test_each_cell_has_its_colour_on_the_bar(log):
    counts = np.array([[5, 0, 90, 300], [700, 20, 450, 1000], [150, 850, 60, 600]])
    write(a=image(counts))
    picture = draw_both(log=log)
    x, y, z = scale("out.svg", "x"), scale("out.svg", "y"), scale("out.svg", "z", log)
    for (i, k), count in np.ndenumerate(counts):
        colour = picture[int(2 * y(k + 0.5)), int(2 * x(i + 0.5))]
        on_bar = picture[int(2 * np.clip(z(max(count, 1)), y(4) + 1, y(0) - 1)), int(2 * x(3)) + 40]
        assert np.allclose(
            *(np.array([c >> 16, c >> 8 & 255, c & 255]) for c in (colour, on_bar if count else WHITE)), atol=5
        )


def test_a_hot_cell_smaller_than_a_pixel_shows():
    counts = np.ones((1500, 2), int)
    counts[700, 1] = 50
    write(a=image(counts))
    picture = draw_both()
    row = picture[int(2 * scale("out.svg", "y")(1.5)), : int(2 * scale("out.svg", "x")(1500))]
    assert np.count_nonzero(row == 0xFDE725) == 1


def test_tables_of_one_range_share_a_panel_and_the_legend_hides_neither():
    write(a=bins([90] * 5), b=bins([60] * 5))
    picture = draw_both(tables="a; b", labels="before; after")
    x, y = scale("out.svg", "x"), scale("out.svg", "y")
    assert {"before", "after"} <= set(words("out.svg"))
    np.testing.assert_allclose([rows_in(picture, x(5), c).mean() for c in (BLUE, ORANGE)], y([90, 60]), atol=0.6)
    assert 0 < np.nonzero(picture == ORANGE)[0].min() / 2 < y(90) - 10


@pytest.mark.parametrize(
    ("keys", "frames", "expected"),
    [
        ({}, 4, ["run 7, event 0", "c, run 9, event 1", "a", "b"]),
        ({"overlay": True}, 2, ["a, run 7, event 0", "b, run 9, event 1", "c"]),
        ({"panels": "left; right; left"}, 4, ["left, run 7, event 0", "right, run 9, event 1", "a", "c"]),
    ],
)
def test_arranges_results_in_panels(keys, frames, expected):
    write(run=[7, 9], a=[bins([1, 2])] * 2, b=[bins([3, 4])] * 2, c=[bins([5, 6], high=3)] * 2)
    draw(tables="a; b; c", x_label="across", **keys)
    assert words("out.svg").count("across") == frames and set(expected) <= set(words("out.svg"))


def test_bars_stand_by_category_and_series():
    Path("in.csv").write_text("event,category,series,value\n0,one,p,30\n0,one,q,80\n0,two,q,55\n")
    for file in ("out.svg", "out.png"):
        run(JOB, *CPU, source__files="in.csv", source__table="a", plot__file=file)
    picture, y = pixels("out.png"), scale("out.svg", "y")
    assert {"one", "two", "p", "q"} <= set(words("out.svg"))
    for value, colour in [(30, BLUE), (80, ORANGE), (55, ORANGE)]:
        assert np.count_nonzero(picture[int(2 * y(value))] == colour) > 100


def test_a_stack_adds_up_and_the_ratio_is_to_it():
    write(a=bins([30, 10]), b=bins([20, 70]), c=bins([75, 40]))
    picture = draw_both(tables="a; b; c", stack="true; true; false")
    x, y = scale("out.svg", "x"), scale("out.svg", "y")
    found = [rows_in(picture, x(1), colour).mean() for colour in (BLUE, ORANGE)]
    np.testing.assert_allclose(found, y([30, 50]), atol=0.6)
    assert picture[int(2 * y(75)) + 2, int(2 * x(2.5)) + 2] == INK
    picture = draw_both(tables="a; b; c", stack="true; true; false", ratio=True, ratio_range="0; 2")
    places = {one.text: one.y for one in texts("out.svg") if one.anchor == "end"}
    for centre, ratio in (2.5, 1.5), (7.5, 0.5):
        at = places["1.0"] + (ratio - 1) * (places["2.0"] - places["1.0"])
        assert picture[int(2 * at) + 2, int(2 * x(centre)) + 2] == INK


def test_what_has_other_bins_is_neither_stacked_nor_divided():
    write(a=bins([1, 2]), b=bins([1, 2, 3]))
    for key in "stack", "ratio":
        failed = draw(status=2, tables="a; b", **{key: True})
        assert '"a" and "b" have different bins' in failed["error"] and not Path("out.svg").exists()


def test_draws_logarithmic_bins_on_such_an_axis():
    write(a={"low": [1.0, 10, 100], "high": [10.0, 100, 1000], "count": [30, 70, 50]})
    picture = draw_both()
    x, y = scale("out.svg", "x", log=True), scale("out.svg", "y")
    np.testing.assert_allclose(
        [rows_in(picture, x(at), BLUE).mean() for at in (2.5, 25, 250)], y([30, 70, 50]), atol=0.6
    )


def test_a_profile_is_points_with_errors():
    write(a=bins([4, 9], mean=[105.0, 120], variance=[16.0, 9], error=[2.0, 1]))
    found = rows_in(draw_both(), scale("out.svg", "x")(2.5), BLUE)
    np.testing.assert_allclose([found.min(), found.max()], scale("out.svg", "y")([107, 103]), atol=1)
    assert "only counts add up" in draw(status=2, stack=True)["error"]


def test_labels_and_categories_are_written():
    rows = "nominal,e,3", "nominal,mu,5", "nominal,(other),1", "jes:up,e,4", "jes:up,mu,6", "jes:up,(other),0"
    Path("in.csv").write_text("event,variation,category,count\n" + "".join(f"0,{row}\n" for row in rows))
    run(JOB, *CPU, source__files="in.csv", source__table="a", plot__ratio=True)
    assert {"nominal", "jes:up", "e", "mu", "ratio", "1 outside"} <= set(words("out.svg"))


def test_tells_what_it_cannot_show():
    write(a=bins([1000, 234], beyond=(5, 6, 7)), b=bins([0, 0], high=1))
    draw(tables="a; b")
    assert "1,252 entries; 11 outside; 7 NaN" in words("out.svg") and words("out.svg").count("nothing to show") == 1


@pytest.mark.parametrize(("low", "high", "factor"), [(0, 5e7, 1e6), (-3e-5, 1e-5, 1e-6), (1000.001, 1000.002, 1)])
def test_tick_labels_differ_and_lie_in_the_range(low, high, factor):
    write(a=bins([3, 1], low, high))
    draw()
    factors = [tick_value(word[1:]) for word in words("out.svg") if word.startswith("×")]
    assert factors == ([factor] if factor != 1 else [])
    np.testing.assert_allclose(scale("out.svg", "x")([low / factor, high / factor]), [78, 544], atol=1)


def test_draws_extreme_contents():
    extremes = [[1e308, -1e308], [5e-324, 1e308], [np.inf, np.nan], [-1, -2], [5e-324, 5e-324]]
    write(run=range(5), a=[bins([1, 1], -1e307, 1e307, sum_w=values, sum_w2=[1e308, 0]) for values in extremes])
    for log in (False, True):
        draw(log=log, errors=True)
        assert "2 entries; 2 NaN" in words("out.svg") and not {"nan", "inf"} & set(words("out.svg"))


def test_draws_cells_without_width():
    write(a={**image(np.ones((2, 2))), "x_low": [7] * 4, "x_high": [7] * 4})
    draw()
    assert "4 entries" in words("out.svg")


def test_without_events_the_plot_is_empty():
    Path("in.csv").write_text("event,low,high,count\n")
    run(
        JOB, *CPU, source__files="in.csv", source__table="a", source__columns="low: double; high: double; count: double"
    )
    assert "nothing to show" in words("out.svg")


def test_says_that_it_leaves_out_results_beyond_a_hundred():
    write(run=range(103), a=[bins([1])] * 103)
    assert "leaves out 3" in draw(overlay=True)["stderr"]
    assert sum(word.startswith("run") for word in words("out.svg")) == 100
    assert "the first 100 of 103 results" in Path("out.svg").read_text()


def test_text_stays_text_and_files_repeat():
    title = "</svg><script>alert('&')</script> µ %s $x$"
    write(a=bins([1, 2]), b=image(np.eye(3)))
    for file in ("out.svg", "out.png"):
        contents = set()
        for _ in range(2):
            draw(tables="a; b", file=file, title=title, x_label="a\x01b\udcff")
            contents.add(Path(file).read_bytes())
        assert len(contents) == 1
    assert title in words("out.svg") and "a b\ufffd" in words("out.svg")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tables": "events"}, '"events" can\'t be drawn'),
        ({"labels": "one; two"}, "plot.labels: it has 2 values, and `tables` 1"),
        ({"width": 5}, "plot.width: it must be from 240"),
    ],
)
def test_refuses_before_the_first_event(keys, message):
    write(a=bins([1]))
    assert message in draw(status=2, **keys)["error"] and not Path("out.svg").exists()
