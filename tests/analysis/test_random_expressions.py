"""Random expressions, against Awkward Array. Each is made together with the array that it should give."""

import operator
import random

import awkward as ak
import numpy as np
import pytest
import vector
from support import BACK_ENDS, CPU, read_h5, run, write_h5

EVENTS = 150
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
FUNCTIONS = {"abs": np.abs, "floor": np.floor, "round": np.rint, "atan": np.arctan, "tanh": np.tanh}


def make_tables():
    """Values are coarse, so that there are ties."""
    numbers = np.random.default_rng(5)
    tables = {}
    for name, mean in [("Jet", 3), ("Muon", 1.5)]:
        counts = numbers.poisson(mean, EVENTS)
        rows = counts.sum()
        tables[name] = (
            counts,
            {
                "pt": (numbers.integers(1, 24, rows) / 2).astype("f4"),
                "eta": numbers.normal(0, 1, rows).astype("f4"),
                "phi": numbers.uniform(-np.pi, np.pi, rows),
                "mass": numbers.uniform(0.5, 2, rows).astype("f4"),
                "q": numbers.integers(-2, 4, rows).astype("i2"),
            },
        )
    tables["MET"] = np.ones(EVENTS, int), {"pt": numbers.integers(0, 20, EVENTS).astype("f4")}
    return tables


def widened(values):
    return values.astype("f8" if values.dtype.kind == "f" else "i8")


def momentum(rows):
    return vector.zip({name: rows[name] for name in ("pt", "eta", "phi", "mass")})


def taken(rows, index):
    """The row of each event at that position, or None."""
    return ak.firsts(rows[ak.local_index(rows, axis=1) == ak.fill_none(index, -1)])


def masked(values, present):
    return ak.mask(values, present)


def is_missing(values):
    return ak.is_none(values, axis=-1)


class Maker:
    """Rows are a name and an array of records. A number or a truth value is a text and an array, which has the shape
    of its rows, or one value an event if those are None."""

    def __init__(self, seed, tables):
        self.random = random.Random(seed)
        self.definitions = {"cut": "2.5"}
        self.tables = {
            name: ak.unflatten(ak.zip({key: widened(values) for key, values in columns.items()}), counts)
            for name, (counts, columns) in tables.items()
        }

    def pick(self, *choices):
        return self.random.choice(choices)

    def define(self, text, array):
        name = f"rows{len(self.definitions)}"
        self.definitions[name] = text
        return name, array

    def spread(self, values, rows):
        """A value of the event in each of the rows, with None for each where it is missing."""
        if rows is None:
            return values
        counts = ak.num(rows[1])
        return ak.unflatten(values[np.repeat(np.arange(EVENTS), counts)], counts)

    def rows(self, depth, simple=False):
        kind = self.pick("table", "select", "sort", "slice", "concat", *["pairs", "across", "triples"] * (not simple))
        if depth <= 0 or kind == "table":
            name = self.pick("Jet", "Muon")
            return name, self.tables[name]
        name, array = inner = self.rows(depth - 1, simple or kind not in ("select", "sort", "slice"))
        if kind == "select":
            text, keep = self.truth(depth - 1, inner)
            return self.define(f"{name}[{text}]", array[ak.fill_none(keep, False)])
        if kind == "sort":
            text, key = self.number(depth - 1, inner)
            array, key = array[~is_missing(key)], ak.drop_none(key)
            return self.define(f"sort_by({name}, {text})", array[ak.argsort(key, stable=True)])
        if kind == "slice":
            first, end = self.pick((None, 2), (1, None), (1, 3), (-2, None), (None, -1))
            return self.define(f"{name}[{first or ''}:{end or ''}]", array[:, first:end])
        if kind in ("pairs", "triples"):
            fields = ["a", "b", "c"][: 2 + (kind == "triples")]
            return self.define(f"{kind}({name})", ak.combinations(array, len(fields), fields=fields))
        other, second = self.rows(depth - 1, True)
        if kind == "across":
            return self.define(f"pairs({name}, {other})", ak.cartesian({"a": array, "b": second}))
        return self.define(f"concat({name}, {other})", ak.to_packed(ak.concatenate([array, second], axis=1)))

    def field(self, name, array):
        if "a" not in array.fields:
            column = self.pick("pt", "pt", "eta", "q")
            return f"{name}.{column}", array[column]
        member = self.pick(*array.fields, "mass")
        if member != "mass":
            return self.field(f"{name}.{member}", array[member])
        parts = [momentum(array[one]) for one in array.fields]
        # Rounded, so that sets of the same rows in another order tie here as they do there.
        return f"round({name}.mass * 1024)", np.rint(sum(parts[1:], parts[0]).mass * 1024)

    def of_event(self, depth):
        kind = self.pick("count", "sum", "min", "max", "min_by", "max_by", "nth", "last", "met", "parameter")
        if depth <= 0 or kind in ("met", "parameter"):
            if kind == "parameter":
                return "cut", ak.Array(np.full(EVENTS, 2.5))
            return "MET.pt[0]", ak.flatten(self.tables["MET"].pt)
        name, array = rows = self.rows(depth - 1)
        if kind == "count":
            text, holds = self.truth(depth - 1, rows)
            return f"count({text})", ak.sum(ak.fill_none(holds, False), axis=1)
        text, values = self.number(depth - 1, rows)
        if kind in ("sum", "min", "max"):
            return f"{kind}({text})", getattr(ak, kind)(values, axis=1)
        if kind in ("nth", "last"):
            index = self.pick(0, 1, 2) if kind == "nth" else -1
            return f"({text})[{index}]", taken(values, ak.num(values) * (index < 0) + index)
        shown, column = self.field(name, array)
        best = (ak.argmin if kind == "min_by" else ak.argmax)(values, axis=1)
        return f"{kind}({name}, {text}){shown[len(name):]}" if shown.startswith(name) else f"{kind}({shown}, {text})", (
            taken(column, best)
        )

    def operand(self, depth, rows):
        """A number that may be of the event."""
        if self.random.random() < 0.3:
            text, values = self.of_event(depth)
            return text, self.spread(values, rows)
        return self.number(depth, rows)

    def number(self, depth, rows):
        kind = self.pick("leaf", "arithmetic", "constant", "function", "if", "if only", "default", "max", "loop")
        if depth <= 0 or kind == "leaf":
            return self.field(*rows) if rows else self.of_event(depth)
        text, values = self.number(depth - 1, rows)
        if kind == "constant":
            sign, function = self.pick(("/", operator.truediv), ("//", operator.floordiv), ("%", operator.mod))
            number = self.pick(2, -3, 1.5)
            return f"({text} {sign} {number})", function(values, number)
        if kind == "function":
            name = self.pick(*FUNCTIONS)
            return f"{name}({text})", FUNCTIONS[name](values if name == "abs" else values * 1.0)
        if kind == "loop" and rows:
            other, array = self.rows(depth - 1, True)
            pairs = ak.cartesian({"own": ak.fill_none(values, np.inf), "other": array.pt}, nested=True)
            total = ak.sum(pairs.other[pairs.other > pairs.own], axis=2)
            return f"sum(r.pt for r in {other} if r.pt > {text})", total
        second, others = self.operand(depth - 1, rows)
        if kind in ("arithmetic", "loop"):
            sign = self.pick(*ARITHMETIC)
            return f"({text} {sign} {second})", ARITHMETIC[sign](values, others)
        if kind == "max":
            return f"max({text}, {second})", np.maximum(values, others)
        if kind == "default":
            return f"default({text}, {second})", self.choose(~is_missing(values), values, others)
        condition, holds = self.truth(depth - 1, rows)
        if kind == "if only":
            return f"({text} if {condition})", masked(values, ak.fill_none(holds, False))
        chosen = self.choose(ak.fill_none(holds, False), values, others)
        return f"({text} if {condition} else {second})", masked(chosen, ~is_missing(holds))

    def choose(self, holds, a, b):
        chosen = ak.where(holds, ak.fill_none(a, 0) * 1.0, ak.fill_none(b, 0) * 1.0)
        return masked(chosen, ~ak.where(holds, is_missing(a), is_missing(b)))

    def truth(self, depth, rows):
        kind = self.pick("compare", "compare", "and", "or", "not", "exists", "any", "all")
        if depth <= 0 or kind == "compare" or (rows and kind in ("any", "all")):
            (text, values), (second, others) = self.number(depth - 1, rows), self.operand(depth - 1, rows)
            sign = self.pick(*COMPARISONS)
            return f"({text} {sign} {second})", COMPARISONS[sign](values, others)
        if kind == "exists":
            text, values = self.number(depth - 1, rows)
            return f"exists({text})", ~is_missing(values)
        text, a = self.truth(depth - 1, self.rows(depth - 1) if kind in ("any", "all") else rows)
        if kind in ("any", "all"):
            return f"{kind}({text})", getattr(ak, kind)(ak.fill_none(a, kind == "all"), axis=1)
        if kind == "not":
            return f"(not {text})", ~a
        second, b = self.truth(depth - 1, rows)
        # A missing side counts only where it would decide.
        join = operator.and_ if kind == "and" else operator.or_
        least, most = (join(ak.fill_none(a, guess), ak.fill_none(b, guess)) for guess in (False, True))
        return f"({text} {kind} {second})", masked(least, least == most)


@pytest.mark.parametrize("where", BACK_ENDS)
@pytest.mark.parametrize("seed", [1])
def test_random_expressions_give_what_awkward_array_does(where, seed):
    tables = make_tables()
    write_h5("input.h5", tables)
    maker = Maker(seed, tables)
    expected, sections = {}, []
    # A device's compiler takes several times as long.
    for index in range(4 if where == CPU else 2):
        rows = maker.rows(3) if index % 2 else None
        columns = [(maker.truth if k % 4 == 3 else maker.number)(3, rows) for k in range(12)]
        expected[f"table{index}"] = columns
        sections += [f"[table table{index}]", *([f"rows = {rows[0]}"] if rows else [])]
        sections += [f"x{k} = real({text})" for k, (text, _) in enumerate(columns)]
    defined = [f"{name} = {text}" for name, text in maker.definitions.items()]
    sink = ["[sink output]", f"tables = {'; '.join(expected)}", "file = output.h5"]
    run("\n".join(["[source]", "files = input.h5", "[define]", *defined, *sections, *sink]), *where, "--batch", 64)

    for name, columns in expected.items():
        found = read_h5("output.h5", name)
        for k, (text, values) in enumerate(columns):
            if values.ndim > 1:
                np.testing.assert_array_equal(np.diff(found["offsets"]), ak.num(values), name)
            flat = ak.to_numpy(ak.flatten(ak.fill_none(values * 1.0, np.nan), axis=None))
            np.testing.assert_allclose(found[f"x{k}"], flat, 1e-12, 1e-12, err_msg=text)
