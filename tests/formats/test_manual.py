"""Runs the examples of docs/formats.md, in their order."""

import re
import shutil
import subprocess

from support import ROOT, environment

PAGE = ROOT / "docs" / "formats.md"


def test_the_pages_examples_work_as_written():
    shutil.copytree(ROOT / "examples" / "timepix", "examples/timepix")
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", PAGE.read_text(), re.M | re.S)
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        else:
            done = subprocess.run(["bash", "-ec", text], env=environment(), capture_output=True, text=True, timeout=300)
            assert done.returncode == 0, f"{text}\n{done.stderr}"
    assert len(names["x_of_second_event"]) > 0
