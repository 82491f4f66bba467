"""Usage: maths_constants.py double|float

Prints src/backend/kernels/maths_double.h or maths_float.h: the constants and polynomials of maths.h in that folder.
It needs mpmath. A polynomial interpolates its function at Chebyshev's nodes, which is nearly the best of its degree,
and has the fewest terms that keep its error to a few hundredths of the result's last place.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.prec = 256
Real = Any


@dataclass
class Format:
    name: str
    width: int
    digits: int
    bias: int
    suffix: str

    def rounded(self, value: Real, digits: int = 0) -> Real:
        with mp.workprec(digits or self.digits):
            return +mp.mpf(value)

    def literal(self, value: Real) -> str:
        number = float(self.rounded(value))
        return (repr(number) if self.width == 64 else f"{number:#.9g}") + self.suffix


FORMATS = {"double": Format("double", 64, 53, 1023, ""), "float": Format("float", 32, 24, 127, "F")}


def constants(to: Format) -> Iterator[tuple[str, Real]]:
    half = to.digits // 2
    ln2, quarter_turn = mp.log(2), mp.pi / 2

    def in_two(name: str, value: Real, digits: int) -> Iterator[tuple[str, Real]]:
        high = to.rounded(value, digits)
        yield from {name: value, f"{name}_HIGH": high, f"{name}_LOW": value - high}.items()

    # The first two parts end where the last place of an angle above 1/2 does, so their multiples subtract exactly.
    first, both = to.rounded(quarter_turn, half), to.rounded(quarter_turn, to.digits + 1)
    yield from {"PI_2_FIRST": first, "PI_2_SECOND": both - first, "PI_2_THIRD": quarter_turn - both}.items()
    yield "2_PI", 1 / quarter_turn
    yield from in_two("PI_4", mp.pi / 4, to.digits - 2)
    yield from in_two("LN2", ln2, half)
    yield from in_two("LOG2_E", 1 / ln2, half)
    yield from in_two("LOG10_E", 1 / mp.log(10), half)
    yield from in_two("LOG10_2", mp.log10(2), half)
    yield from in_two("TWO_THIRDS", mp.mpf(2) / 3, to.digits)
    yield "SQRT1_2", mp.sqrt(0.5)
    yield "CBRT2", mp.cbrt(2)


def power_of_x(power: int) -> str:
    return "x" if power == 1 else f"x{power}"


def estrin(terms: list[str], power: int = 1) -> str:
    """Estrin's scheme, whose chains of operations are shorter than Horner's."""
    if len(terms) == 1:
        return terms[0]
    name = power_of_x(power)
    pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
    return estrin([f"({pair[0]} + {name} * {pair[1]})" if pair[1:] else pair[0] for pair in pairs], 2 * power)


def polynomial(to: Format, name: str, meaning: str, function: Callable[[Real], Real], span: Real, error: Real) -> str:
    fits = (mp.chebyfit(function, span, count, error=True) for count in range(2, 40))
    terms = [to.literal(term) for term in next(fit for fit, worst in fits if worst < error)[::-1]]
    powers = [f"{power_of_x(2 * n)} = {power_of_x(n)} * {power_of_x(n)}" for n in (1, 2, 4, 8) if 2 * n < len(terms)]
    declared = f"    const real_t {', '.join(powers)};\n\n" if powers else ""
    body = f"{declared}    return {estrin(terms)[1:-1]};"
    return f"/* {meaning} */\nVSP_I_INLINE real_t real_{name}(real_t x)\n{{\n{body}\n}}"


def tail(function: Callable[[Real], Real], head: Callable[[Real], Real], power: int) -> Callable[[Real], Real]:
    """What a series has beyond its head, over that power, as a function of the argument's square."""
    return lambda square: (function(root := mp.sqrt(square)) - head(root)) / root**power


def polynomials(to: Format) -> Iterator[str]:
    unit, tiny = mp.ldexp(1, -to.digits), mp.ldexp(1, -60)
    angle, exponent = 1.002 * mp.pi / 4, 1.002 * mp.log(2) / 2
    ratio, last = (3 - 2 * mp.sqrt(2)) * 1.002, 28 if to.width == 64 else 11

    def same(r: Real) -> Real:
        return r

    def twice_atanh(s: Real) -> Real:
        return 2 * mp.atanh(s)

    def scaled_erfc(x: Real) -> Real:
        a = 3 * (1 + x) / (1 - x)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1.25

    # Each has its function, the greatest r, and the most by which an error of its own changes the result's digits.
    of_squares = [
        ("sin_tail", "(sin r - r) / r^3", tail(mp.sin, same, 3), angle, 0.35),
        ("cos_tail", "(cos r - 1 + r^2 / 2) / r^4", tail(mp.cos, lambda r: 1 - r * r / 2, 4), angle, 0.4),
        ("asin_tail", "(asin r - r) / r^3", tail(mp.asin, same, 3), 0.5, 0.5),
        ("atan_tail", "(atan r - r) / r^3", tail(mp.atan, same, 3), 0.5, 0.3),
        ("sinh_tail", "(sinh r - r) / r^3", tail(mp.sinh, same, 3), exponent, 0.15),
        ("cosh_tail", "(cosh r - 1) / r^2", tail(mp.cosh, lambda r: 1, 2), exponent, 0.25),
        ("log_tail", "(2 atanh r - 2 r) / r^3", tail(twice_atanh, lambda r: 2 * r, 3), ratio, 0.02),
        (
            "pow_tail",
            "(2 atanh r - 2 r - 2 r^3 / 3) / r^5",
            tail(twice_atanh, lambda r: 2 * r + 2 * r**3 / 3, 5),
            ratio,
            ratio**4 * to.bias * mp.log(2) / 2,
        ),
        ("erf_tail", "(erf r - r) / r", tail(mp.erf, same, 1), 0.75, 1.5),
    ]
    for name, meaning, function, greatest, weight in of_squares:
        yield polynomial(to, name, f"{meaning}, where x = r^2", function, [tiny, greatest**2], unit / 12 / weight)
    others = [
        ("exp_tail", "(e^x - 1 - x) / x^2", lambda x: mp.hyp1f1(1, 3, x) / 2, [-exponent, exponent], unit / 4),
        ("erfc_tail", "(1 + 2 a) e^(a^2) erfc a - 5 / 4, where x = (a - 3) / (a + 3)", scaled_erfc)
        + ([-0.6, (last - 3) / (last + 3)], unit / 12),
        ("rough_cbrt", "The cube root of 1 + x, to a third of the digits", lambda x: mp.cbrt(1 + x))
        + ([-0.3, 0.42], mp.ldexp(1, -(to.digits // 3))),
    ]
    for row in others:
        yield polynomial(to, *row)


def digits_of_2_pi(to: Format) -> str:
    count = (to.bias + 192) // 32 + 3
    with mp.workprec(32 * count + 64):
        whole = int(mp.ldexp(2 / mp.pi, 32 * (count - 2)))
    words = ", ".join(f"0x{whole >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(count)))
    return f"/* 2 / pi, with the point after the second word */\nVSP_CONSTANT uint32_t real_2_pi[] = {{{words}}};"


def main() -> None:
    to = FORMATS[sys.argv[1]]
    integers = {"WIDTH": to.width, "DIGITS": to.digits, "BIAS": to.bias}
    macros = [f"#define REAL_{name} {value}" for name, value in integers.items()]
    macros += [f"#define REAL_{name} ({to.literal(value)})" for name, value in constants(to)]
    macros += [f"#define REAL_{name.upper()} {name}{to.suffix.lower()}" for name in ("sqrt", "fabs", "copysign")]
    print(
        f"/* What maths.h needs in {to.name}. Made by scripts/maths_constants.py, and then formatted. */",
        f"typedef {to.name} real_t;\ntypedef uint{to.width}_t real_bits;",
        "\n".join(macros),
        digits_of_2_pi(to),
        *polynomials(to),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
