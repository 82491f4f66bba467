"""Fails if a folder of src/ includes a later one, if files include each other in a cycle, or if a plugin or the
command includes the private headers. A source and the header of its name count as one file."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = (
    "base text live table recipe runtime backend command conditions job plan stream expr exec pipeline checkpoint "
    "distribute run trace arrow formats testing inference monitor cli"
).split()
# These use the public headers, and otherwise only their own.
OUTSIDE = (
    "src/cli src/formats/arrow src/formats/hdf5 src/formats/root src/inference src/monitor codelets examples"
).split()


def private_includes(root: Path) -> Iterator[tuple[str, int, str]]:
    """Each is the file, the line and the name that it includes."""
    for path in sorted(path for top in ("src", "codelets", "examples") for path in (root / top).rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            name = match[1] if (match := re.match(r'\s*#\s*include\s+["<](.*)[">]', line)) else ""
            if name and (path.parent / name).is_file() and ".." not in name and path.is_relative_to(root / "src"):
                name = (path.parent / name).relative_to(root / "src").as_posix()
            if name.partition("/")[0] in (*LAYERS, ".."):
                yield path.relative_to(root).as_posix(), number, name


def layer_mistakes(root: Path) -> Iterator[str]:
    for path in (root / "src").iterdir():
        if path.is_dir() and path.name not in LAYERS:
            yield f"{path}: it is no layer."
    for own, number, name in private_includes(root):
        outside = next((folder for folder in OUTSIDE if own.startswith(folder + "/")), None)
        layer = name.partition("/")[0]
        if layer == ".." or (outside and not f"src/{name}".startswith(outside + "/")):
            yield f"{own}:{number}: {name} is not for this folder to include."
        elif not outside and own.split("/")[1] in LAYERS[: LAYERS.index(layer)]:
            yield f"{own}:{number}: {name} is of a later layer."


def cycles(root: Path) -> Iterator[str]:
    """A cycle through several folders includes a later layer, and is reported as that."""
    uses: dict[str, set[str]] = {}
    for own, _, name in private_includes(root):
        user, used = own.rpartition(".")[0], "src/" + name.rpartition(".")[0]
        if user != used and user.split("/")[:2] == used.split("/")[:2]:
            uses.setdefault(user, set()).add(used)
    while True:
        try:
            graphlib.TopologicalSorter({user: sorted(used) for user, used in uses.items()}).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "These include each other: " + " > ".join(cycle)
            uses[cycle[0]].remove(cycle[1])


if __name__ == "__main__":
    tree = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT
    sys.exit("\n".join([*layer_mistakes(tree), *cycles(tree)]) or None)
