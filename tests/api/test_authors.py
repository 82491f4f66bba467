"""vesper new, vesper build, and tests of one factory."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import CPU, ROOT, c_tests, environment, needs, run, run_c_test, vesper

pytestmark = needs("cc")

NO_OPENCL = {"OCL_ICD_VENDORS": "/nowhere", "CUDA_VISIBLE_DEVICES": ""}
HEAD = "#include <vesper.h>\nVSP_TABLE(digi, (uint16_t, adc));\n"


def files(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file() or path.name[0] == "."}


@pytest.mark.parametrize("name, options, most_lines", [("gain", (), 20), ("a b/2d-fit", ("--host",), 20)])
def test_a_new_factory_is_short_and_runs_at_once(name, options, most_lines):
    command = vesper("new", name, *options).stdout.splitlines()[1]
    source = Path(name, Path(name).name + ".c").read_text()
    assert len(source.splitlines()) <= most_lines and max(map(len, source.splitlines())) <= 125
    assert all(source.count(item) == 1 for item in (" IN(", "CONDITION(", "PARAM(", "OUT_LIKE("))

    rows = subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout.split()[1:]
    slopes = Path(name, "gains.csv").read_text().split()[1:]
    digis = [line.split(",") for line in Path(name, "digis.csv").read_text().split()[1:]]
    assert rows == [f"{r},{e},{2 * float(slopes[int(c)]) * int(adc):g}" for r, e, c, adc in digis] and rows


def test_new_overwrites_nothing_and_refuses_a_bad_name():
    Path("mine").mkdir()
    Path("mine/job.ini").write_text("precious")
    assert "mine/job.ini exists already" in vesper("new", "mine", status=2).stderr
    assert files("mine") == {"job.ini": b"precious"}
    for name in ("a b", "..", 'x"y', ""):
        assert "is no name for a factory" in vesper("new", name, status=2).stderr
    assert "name one in CC" in vesper("new", "other", status=1, env={"CC": "/nowhere/cc"}).stderr
    assert "`vesper build other/other.c` makes it" in vesper("run", "other/job.ini", status=2).stderr
    assert sorted(os.listdir()) == ["mine", "other"]


@pytest.mark.parametrize("options", [(), ("--host",)])
def test_a_new_factory_fails_a_channel_without_a_gain(options):
    vesper("new", "mine", *options)
    Path("mine/digis.csv").write_text("run,event,channel,adc\n1,1,2,110\n1,2,3,240\n")
    error = run(Path("mine/job.ini"), *CPU, status=1)["error"]
    assert "event 2" in error and "has no gain" in error


def kernel(body, items="OUT_LIKE(digi, out, digis)"):
    """The items are on line 3, and the body on line 6."""
    loop = f"VSP_FOR_ROWS(i, digis) {{\n{body}\n}}"
    return f"{HEAD}VSP_KERNEL(mine, IN(digi, digis), {items})\n{{\n{loop}\n}}\n"


@pytest.mark.parametrize(
    "text, messages",
    [
        (kernel("out.adc[i] = digis.adx[i];"), ["mine.c:6:", "adx"]),
        (kernel("", "OUT_LIKE(digit, out, digis)"), ["mine.c:3:", "digit"]),
        (kernel("out.adc[i] = 0;", "OUT_LIKE(digi, out, digs)"), ["mine.c:3:", 'the size of "out", digs']),
        (HEAD + "int absent(void);\nint call(void) { return absent(); }\n", ["doesn't load", "absent"]),
        pytest.param(
            kernel("out.adc[i] = sizeof(vsp_emitter);"),
            ["for opencl0", "mine.c:6:", "vsp_emitter"],
            marks=needs("opencl"),
        ),
        pytest.param(
            kernel("#ifdef __CUDACC__\nout.adc[i] = slip;\n#endif"),
            ["for cuda", "mine.c(7)", "slip"],
            marks=needs("nvrtc"),
        ),
    ],
    ids=["column", "schema", "size", "symbol", "opencl", "cuda"],
)
def test_a_failed_build_names_the_line_and_keeps_the_old_plugin(text, messages):
    Path("mine.c").write_text(text)
    Path("mine.so").write_text("the old one")
    before = files()
    said = vesper("build", "mine.c", "-O0", status=1, env=None if "for opencl0" in messages else NO_OPENCL).stderr
    assert all(message in said for message in messages) and "declare.h" not in said, said
    assert files() == before


def test_a_stopped_build_leaves_nothing():
    Path("mine.c").write_text(HEAD)
    Path("slow").write_text('touch started; while [ ! -e go ]; do sleep 0.02; done; exec cc "$@"')
    with subprocess.Popen(["vesper", "build", "mine.c"], env=environment({"CC": "sh slow"})) as build:
        while not Path("started").exists() and build.poll() is None:
            time.sleep(0.02)
        build.send_signal(signal.SIGTERM)
        Path("go").touch()
    assert build.returncode == 128 + signal.SIGTERM
    assert sorted(os.listdir()) == ["go", "mine.c", "slow", "started"]


def test_build_refuses_wrong_files():
    Path("mine.c").write_text(HEAD)
    Path("job.csv").touch()
    assert "can't read absent.c" in vesper("build", "absent.c", status=2).stderr
    assert "job.csv is no .c" in vesper("build", "job.csv", status=2).stderr
    assert "would replace mine.c" in vesper("build", "mine.c", "-o", "mine.c", status=2).stderr
    Path("notes.txt").write_text("precious")
    assert "would replace notes.txt" in vesper("build", "mine.c", "-o", "notes.txt", status=2).stderr
    assert "beside --no-check" in vesper("build", "mine.c", "--no-check", "--cuda-arch", "sm_80", status=2).stderr
    assert "can't write absent/x.so" in vesper("build", "mine.c", "-o", "absent/x.so", status=1).stderr
    assert Path("mine.c").read_text() == HEAD


GRAPH_ITEMS = """VSP_TABLE(frame, (RANGE(digis), part));
VSP_TABLE(sum, (uint64_t, count));
VSP_HOST_FACTORY(before, OUT_EVENT(digi, prepared)) { prepared.adc[0] = 0; }
VSP_HOST_FACTORY(after, IN(sum, sums), OUT_LIKE(sum, self, sums)) {}
VSP_KERNEL(everything, IN(digi, prepared), PARENT(digi, above), COLUMN(x), RANDOM(random), IN_LIST(digi, many),
           FOLD(sum, sums, bins - 1), PARAM(uint32_t, bins, REQUIRED), PARAM(bool, flag, REQUIRED),
           PARAM(vsp_text, label, REQUIRED), PREPARE(before), FINISH(after)) {}
VSP_KERNEL(split, IN(digi, digis), UNFOLD(frame, frames)) {}
VSP_KERNEL(pass, FILTER(verdict)) {}
"""


@needs("nvrtc")
def test_build_checks_every_kind_of_item_and_says_what_it_could_not():
    Path("mine.c").write_text(HEAD + GRAPH_ITEMS)
    assert vesper("build", "mine.c", "-O0", "--cuda-arch", "sm_80", env=NO_OPENCL).stdout.splitlines() == [
        "Built mine.so, with after, before, everything, pass, split.",
        "  opencl: not checked: there is no device. PoCL makes one of the CPU, and --on opencl takes a GPU.",
        "  cuda (sm_80): checked everything, pass, split",
    ]


THROWER = """#include <stdexcept>
#include <string>
#include <vesper.h>
#include "limit.h"
VSP_TABLE(digi, (uint16_t, adc));
extern "C" int twice(int), offset(void);
VSP_HOST_FACTORY(thrower, IN(digi, digis), OUT_LIKE(digi, out, digis))
{
    if (digis.adc[0] > LIMIT)
        throw std::range_error(std::to_string(digis.adc[0]) + " is too high");
    out.adc[0] = twice(digis.adc[0]) + offset();
}
"""


@needs("c++")
def test_build_takes_cxx_with_other_sources_and_an_exception_fails_its_event():
    for folder in ("inc", "lib"):
        Path(folder).mkdir()
    Path("thrower.cpp").write_text(THROWER)
    Path("inc/limit.h").write_text("#define LIMIT 50\n")
    Path("twice.c").write_text("int twice(int new) { return FACTOR * new; }\n")
    Path("offset.c").write_text("int offset(void) { return 1; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "offset.c", "-o", "lib/liboffset.so"], check=True)
    built = vesper("build", "thrower.cpp", "twice.c", "-I", "inc", "-DFACTOR=2", "-Llib", "-l", "offset")
    assert (built.stdout, built.stderr) == ("Built thrower.so, with thrower.\n", "")

    Path("digis.csv").write_text("run,event,adc\n3,1,10\n3,2,20\n3,5,77\n3,6,30\n")
    job = "[job]\nplugins = thrower\n[source]\nfiles = digis.csv\n[factory thrower]\n[sink o]\ntables = out\nfile = -\n"
    assert run(job, *CPU, "--events", 2)["stdout"].split() == ["run,event,adc", "3,1,21", "3,2,41"]
    error = run(job, *CPU, status=1)["error"]
    assert "run 3, event 5" in error and "77 is too high" in error


def run_program(*arguments):
    done = subprocess.run(arguments, env=environment(), capture_output=True, text=True, check=False)
    return done.returncode, done.stdout.strip()


def test_the_gain_factorys_own_test_passes():
    shutil.copytree(ROOT / "examples" / "gain", "gain")
    vesper("build", "--program", "gain/test.c", "gain/gain.c")
    assert run_program("gain/test") == (0, "passed")


@pytest.mark.parametrize("name", c_tests("vesper-literal-test"))
def test_literal_tables(name):
    run_c_test("vesper-literal-test", name)


@pytest.mark.parametrize("device", [pytest.param(kind, marks=needs(kind)) for kind in ("opencl", "cuda")])
def test_literal_tables_on_a_device(device):
    run_c_test("vesper-literal-test", "/literal/emitted-rows", VESPER_TEST_ON=device)
