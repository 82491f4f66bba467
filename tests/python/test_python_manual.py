"""Runs the examples of docs/python.md, in their order."""

import re
import shutil

import matplotlib
import uproot
from support import ROOT, needs


@needs("cc")
def test_the_pages_examples_work_as_written():
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples" / "timepix", "examples/timepix")
    shutil.copytree(ROOT / "examples" / "adl", "examples/adl")
    names = {}
    for text in re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs" / "python.md").read_text(), re.M | re.S):
        exec(text, names)
    assert uproot.open("spectrum.root:tot").values(flow=True).sum() == len(names["clusters"])
