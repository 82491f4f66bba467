"""Runs the benchmarks and prints each figure beside its target. `make bench` calls it."""

import argparse
import importlib
import json
import re
import tempfile
from pathlib import Path

from measure import EFFORT, Row, output_of, show, show_heading

SUITES = [
    "engine",
    "timepix",
    "over_tcp",
    "linking",
    "telescope",
    "sink",
    "large_chunks",
    "formats",
    "parquet",
    "from_python",
    "publishing",
    "adl",
    "variations",
    "inference",
    "building",
    "maths",
    "placement",
    "gpu",
    "library",
    "ranks",
    "conditions",
    "commands",
    "monitor",
    "tracing",
    "checkpoints",
]
ON_GPU = ["gpu", "library", "commands"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SUITES, nargs="+", default=SUITES, help="run these suites")
    parser.add_argument("--rounds", type=int, default=5, help="how often each command is timed")
    parser.add_argument("--device", choices=["cuda", "opencl"], help="what stands for the GPU")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()

    devices = output_of(["vesper", "devices"])
    device = arguments.device or ("cuda" if re.search(r"^cuda0\b", devices, re.M) else "")
    EFFORT.is_rehearsal = bool(re.search(r"^cuda\d.*stand-in", devices, re.M))
    print(devices, end="", flush=True)
    if EFFORT.is_rehearsal:
        print("This is a rehearsal on the CUDA stand-in: sizes are tiny, no time is shown, and nothing runs on a GPU.")
    figures = []
    for name in arguments.only:
        show_heading(name)
        with tempfile.TemporaryDirectory(prefix="vesper-bench-") as folder:
            if EFFORT.is_rehearsal and name not in ON_GPU:
                rows = [Row(f"All of {name}", [], "", note="skipped: a rehearsal is only of what needs a GPU")]
            else:
                rows = importlib.import_module(name).measure(Path(folder), arguments.rounds, device)
            for row in rows:
                show(row)
                figures.append({"suite": name, **row.as_json()})
    if arguments.json:
        arguments.json.write_text(json.dumps({"format": 1, "devices": devices, "rows": figures}, indent=1) + "\n")


if __name__ == "__main__":
    main()
