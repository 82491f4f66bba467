"""The maths functions have the same bits everywhere. tests/analysis/ checks those against mpmath."""

import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from maths_cases import TYPES, arguments, results
from support import CPU, DEVICES, OPENCL, ROOT, devices_used, needs, read_csv, run, vesper
from test_single_precision import check_with_a_compiler_that_has_no_double, single  # noqa: F401


def assert_same_bits(found, expected):
    for name in expected.keys() - {"builtin"}:
        assert found[name].tobytes() == expected[name].tobytes(), name


@pytest.mark.parametrize("where", DEVICES)
def test_a_device_has_the_bits_of_the_cpu_unless_it_is_asked_for_its_own(where):
    for name, kind in TYPES.items():
        x, y = arguments(kind, 2000)
        expected, _ = results(name, x, y, *CPU)
        found, summary = results(name, x, y, *where)
        assert "cpu" not in devices_used(summary)
        assert_same_bits(found, expected)
        np.testing.assert_allclose(found["builtin"], np.arctan(x), rtol=8 * np.finfo(kind).eps, atol=1e-37)
        assert not np.array_equal(found["builtin"], found["atan"], equal_nan=True)


@needs("opencl")
def test_those_in_float_need_no_double_and_nor_do_the_headers_in_float(single):  # noqa: F811
    x, y = arguments(np.float32, 200)
    found, summary = results("float", x, y, *OPENCL, env=single)
    assert devices_used(summary) == {"opencl0"}
    assert_same_bits(found, results("float", x, y, *CPU)[0])

    x = np.linspace(1, 3, 50, dtype=np.float32)
    keys = {"plugin": "physics", "f__type": "physics_in_float"}
    found, summary = results("float", x, x, *OPENCL, env=single, **keys)
    assert devices_used(summary) == {"opencl0"} and np.isfinite(found["value"]).all()
    assert_same_bits(found, results("float", x, x, *CPU, **keys)[0])
    check_with_a_compiler_that_has_no_double()


@needs("gcc")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the vector forms")
def test_their_loops_vectorise_and_keep_their_bits():
    source = ROOT / "tests" / "plugins" / "maths.c"
    vesper("build", "--no-check", source, "-o", "fast.so", "-fopt-info-vec-optimized=report", env={"CC": "gcc"})
    loops = re.findall(r"maths.c:(\d+):.*loop vectorized using 64 byte vectors", Path("report").read_text())
    assert len(set(loops)) == 2
    called = subprocess.run(["nm", "-Du", "fast.so"], capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"_ZGVd", called)) == len(re.findall(r"_ZGVe", called)) == 50
    for name, kind in TYPES.items():
        x, y = arguments(kind, 2000)
        assert_same_bits(results(name, x, y, *CPU, plugin="fast")[0], results(name, x, y, *CPU)[0])


IN_CXX = """#include <vesper.h>
#ifndef VSP_DEVICE
#include <complex>
struct journal { int log(int a, int b) { return a + b; } };
static const int three = journal().log(1, 2);
#endif
VSP_TABLE(given, (float, x));
VSP_TABLE(made, (double, value));
VSP_KERNEL(waves, IN(given, in), OUT_LIKE(made, out, in))
{
    VSP_FOR_ROWS(i, in)
        out.value[i] = sin(in.x[i]) * sqrt(in.x[i]) + pow(in.x[i], 2) * log(3.0) + expf(in.x[i]);
}
#if defined __cplusplus && !defined VSP_DEVICE
static_assert(sizeof std::sin(1.0f) == sizeof(float) && sizeof exp(std::complex<double>()) == 2 * sizeof(double));
#endif
"""


@needs("cc", "c++")
def test_a_kernel_in_cxx_has_the_bits_of_one_in_c_and_leaves_other_functions_of_those_names_alone():
    Path("in.csv").write_text("event,x\n" + "".join(f"1,{k / 16}\n" for k in range(100)))
    Path("second.cpp").write_text(IN_CXX)
    Path("first.c").write_text(re.sub(r"#ifndef VSP_DEVICE.*?#endif", "", IN_CXX, flags=re.S))
    job = "[source]\nfiles = in.csv\ntable = in\n[factory waves]\n[sink output]\ntables = out\n"
    for source in ("first.c", "second.cpp"):
        vesper("build", "--no-check", source)
        run(job, *CPU, job__plugins=Path(source).stem, output__file=f"{source}.csv")
    assert Path("first.c.csv").read_text() == Path("second.cpp.csv").read_text()
    x = np.arange(100) / 16
    expected = np.sin(x) * np.sqrt(x) + x * x * np.log(3) + np.exp(x)
    np.testing.assert_allclose(read_csv("first.c.csv")["value"], expected, rtol=1e-6)
