"""The maths functions against mpmath, and at special values against NumPy."""

import math

import mpmath as mp
import numpy as np
import pytest
from maths_cases import TYPES, arguments, results, special_values
from support import CPU

OF_TWO = ("atan2", "pow", "hypot")
IN_MPMATH = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "pow": mp.power,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
}


def by_the_c_library(name, *given):
    function = np.vectorize(getattr(math, name)) if "erf" in name else getattr(np, name)
    with np.errstate(all="ignore"):
        return function(*(values.astype(np.float64) for values in given)).astype(given[0].dtype)


def error_in_ulp(value, exact, limits):
    place = max(mp.frexp(exact)[1] - 1, limits.minexp) - limits.nmant
    return abs(mp.ldexp(float(value) - exact, -place))


@pytest.mark.parametrize("type_name", TYPES)
def test_each_is_within_two_units_of_the_last_place_and_has_the_special_values_of_c(type_name):
    kind = TYPES[type_name]
    x, y = arguments(kind, 120)
    found, _ = results(type_name, x, y, *CPU)
    del found["builtin"]
    assert len(found) == 25
    for name, values in found.items():
        given = (x, y) if name in OF_TWO else (x,)
        usual = by_the_c_library(name, *given)
        assert np.array_equal(np.isnan(values), np.isnan(usual)), name
        assert np.array_equal(np.signbit(values), np.signbit(usual) & ~np.isnan(usual)), name
        is_special = ~np.isfinite(usual) | (usual == 0) | np.any([~np.isfinite(a) | (a == 0) for a in given], axis=0)
        assert is_special[: len(special_values(kind))].all()
        # Where a result underflows, the C library may round to 0 what lies just above half the least number.
        slack = np.finfo(kind).smallest_subnormal * np.all([a != 0 for a in given], axis=0)
        assert np.isclose(values, usual, rtol=0, atol=slack, equal_nan=True)[is_special].all(), name

        function = IN_MPMATH.get(name) or getattr(mp, name)
        with mp.workprec(100):
            for value, *at in np.unique(np.stack([values, *given], axis=1)[~is_special], axis=0).tolist():
                assert error_in_ulp(value, function(*map(mp.mpf, at)), np.finfo(kind)) < 2, (name, at)


def test_results_that_are_whole_numbers_are_exact():
    n = np.arange(1.0, 16)
    found, _ = results("double", np.concatenate([10**n, 2**n, n**3, n, np.full(15, 10.0)]), np.tile(n // 2, 5), *CPU)
    parts = {name: values.reshape(5, -1).tolist() for name, values in found.items()}
    assert parts["log10"][0] == parts["log2"][1] == parts["cbrt"][2] == n.tolist()
    assert parts["exp2"][3] == [2**k for k in range(1, 16)]
    assert parts["pow"][3:] == [[k ** (k // 2) for k in range(1, 16)], [10 ** (k // 2) for k in range(1, 16)]]
