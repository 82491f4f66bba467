"""Text and HTML for terminals and notebooks."""

import html
import os
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

LONGEST_CELL = 40
CARD = "border:1px solid #8886;border-left:4px solid {};border-radius:4px;padding:3px 8px;overflow-wrap:anywhere"
COLOURS = {"job": "#888", "source": "#4c78a8", "condition": "#b98a1d", "sink": "#a8584c"}
FACTORY_COLOUR = "#1a8a68"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters would act on a terminal."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def cell(text: str) -> str:
    return printable(text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 1] + "…")


def escaped(text: str) -> str:
    """A notebook would also typeset what stands between dollar signs, unless an element parts them."""
    return html.escape(text).replace("$", "<span>$</span>")


def plain_table(lines: list[list[str]]) -> str:
    cells = [list(map(cell, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(text.rjust(width) for text, width in zip(line, widths)) for line in cells)


def html_table(caption: str, lines: list[list[str]]) -> str:
    def row(texts: Iterable[str], tag: str, style: str = "") -> str:
        opening = f'<{tag} style="text-align:right;padding:2px 8px;{style}">'
        cells = (f"{opening}{escaped(cell(text))}</{tag}>" for text in texts)
        return f"<tr>{''.join(cells)}</tr>"

    names, types, *body = lines
    head = row(names, "th") + row(types, "th", "font-weight:normal;opacity:0.6")
    rows = "".join(row(line, "td") for line in body)
    title = f'<caption style="caption-side:top;text-align:left;white-space:nowrap">{escaped(caption)}</caption>'
    return f"<table>{title}<thead>{head}</thead><tbody>{rows}</tbody></table>"


def html_job(sections: Iterable[tuple[str, str, Mapping[str, str]]]) -> str:
    """A card for each section, in three columns: what is read, what is computed, and what is written."""
    columns: list[list[str]] = [[], [], []]
    for kind, name, keys in sections:
        if kind == "job" and not keys:
            continue
        title = f'<span style="opacity:0.6">{kind}</span> <b>{escaped(name)}</b>' if name != kind else f"<b>{kind}</b>"
        lines = "".join(f"<br>{escaped(printable(f'{key} = {value}'))}" for key, value in keys.items())
        style = CARD.format(COLOURS.get(kind, FACTORY_COLOUR))
        card = f'<div style="{style}">{title}<span style="font:90% monospace">{lines}</span></div>'
        columns[2 if kind == "sink" else 0 if kind in COLOURS else 1].append(card)
    stack = '<div style="display:flex;flex-direction:column;gap:4px;max-width:32em">{}</div>'
    flow = '<div style="font-size:150%">→</div>'.join(stack.format("".join(cards)) for cards in columns if cards)
    return f'<div style="display:flex;align-items:center;gap:10px">{flow}</div>'


def is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def is_in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


class Progress:
    """One line that is written over, and goes at the end. Unless it is `wanted`, only a long job shows it, and only to
    someone who watches."""

    def __init__(self, wanted: bool | None) -> None:
        self._in_notebook = is_in_notebook()
        self._is_on = (self._in_notebook or is_in_terminal()) if wanted is None else wanted
        self._began = time.monotonic()
        self._due = self._began + (0 if wanted else 1)
        self._output: Any = None
        self._width = 0

    def update(self, events: int) -> None:
        now = time.monotonic()
        if self._is_on and now >= self._due:
            self._due = now + 0.25
            seconds = max(now - self._began, 1e-3)
            self._show(f"{counted(events, 'event')}, {events / seconds:,.0f} a second, {seconds:.0f} s")

    def erase(self) -> None:
        if self._width:
            self._show("")

    def _show(self, line: str) -> None:
        if not self._in_notebook:
            print(f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
        elif self._output:
            self._output.update({"text/plain": line}, raw=True)
        else:
            from IPython.display import display

            self._output = display({"text/plain": line}, raw=True, display_id=True)
        self._width = len(line)
