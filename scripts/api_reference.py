"""Prints docs/api.md, which is made of the public headers."""

import re
from pathlib import Path

HEADERS = Path(__file__).resolve().parent.parent / "include" / "vesper"
ORDER = ["job", "base", "table", "factory", "io", "bulk", "ring", "damage", "conditions", "device", "native", "command"]
ORDER += ["trace", "inspect", "watch", "test"]
INTRODUCTION = """# API reference

`<vesper.h>` includes all of these but `native.h`, `arrow.h`, `columnar.h`, `histogram.h`, `live.h`, `monitor.h`,
`network.h` and `slices.h`. The macros that declare tables and factories are in [Factories](factories.md), and those of
kernels in [Kernels](kernels.md). Names that start with `vsp_i_` or `VSP_I_` are for those macros alone. This page is
made from the headers by `scripts/lint fix`.
"""
# What follows it is read by macros.
END = "/* The rest is filled and read by macros."


def prose(comment: str) -> str:
    text = "\n".join(re.sub(r"^\s*(/\*|\*/|\*) ?", "", line) for line in comment.removesuffix("*/").splitlines())
    text = re.sub(r"docs/(\S+\.md) is the manual", r"See [the manual](\1)", text.strip())
    return re.sub(r"(?<![`\w])(vsp_\w+(\(\))?|VSP_\w+)(?![`\w(])", r"`\1`", text)


def section(name: str) -> str:
    text = (HEADERS / f"{name}.h").read_text()
    body = text.partition("VSP_BEGIN_DECLS\n\n")[2].rpartition("\nVSP_END_DECLS")[0].partition(END)[0]
    # A macro's name and parameters are enough.
    body = re.sub(r"^(#define \w+\(.*?\)) +\\\n(.*\\\n)*.*", r"\1", body, flags=re.M).replace("VSP_API ", "")
    parts = [f"## {name}.h", prose(text[: text.index("*/") + 2])]
    for index, piece in enumerate(re.split(r"^(/\*(?:.|\n)*?\*/)\n", body, flags=re.M)):
        if piece.strip():
            parts.append(prose(piece) if index % 2 else f"```c\n{piece.strip()}\n```")
    return "\n\n".join(parts)


def main() -> None:
    declaring = {
        path.stem for path in HEADERS.glob("*.h") if re.search(r"^VSP_API .*\bvsp_(?!i_)\w+\(", path.read_text(), re.M)
    }
    names = ORDER + sorted(declaring - set(ORDER))
    print(INTRODUCTION.strip(), " · ".join(f"[{name}.h](#{name}h)" for name in names), *map(section, names), sep="\n\n")


if __name__ == "__main__":
    main()
