"""Mistakes in macros, tolerances of `vesper validate`, and gdb."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, environment, needs, vesper

HEAD = "#include <vesper.h>\nVSP_TABLE(digi, (uint16_t, adc));\n#define DIGIS IN(digi, digis)\n"
MISTAKES = {
    "VSP_TABLE(hit, (flaot, x));": '`flaot` is no type here.*Did you mean "float"',
    "VSP_TABLE(hit, (unsigned long, x));": "`unsigned long` is no type here",
    "VSP_TABLE(hit, float x);": r"a column is \(type, name\).* not `float x`",
    "VSP_TABLE(hit, (float, x[3]));": r"\(type, name, length\) for an array",
    "VSP_TABLE(hit, (float, x) (float, y));": "a comma is missing between two columns",
    "VSP_TABLE(hit, (float, x), (float, x));": 'there is a column "x" already',
    "VSP_TABLE(hit, (float, x),);": "no column follows this comma",
    "VSP_TABLE(hit, (float, x)) int next;": "a semicolon is missing",
    f"VSP_TABLE(hit{''.join(f', (float, x{k})' for k in range(65))});": "has 65 columns, and takes at most 64",
    "VSP_KERNAL(k, DIGIS) {}": 'no macro VSP_KERNAL. Did you mean "VSP_KERNEL"',
    "VSP_KERNEL(DIGIS) {}": "needs a name of its own first",
    "VSP_KERNEL(k, DIGIS {}": "the bracket after VSP_KERNEL isn't closed",
    "VSP_KERNEL(k, DIGIS);": "needs its body next",
    "VSP_KERNEL(k, DIGIS, OUT_LIK(digi, out, digis)) {}": '`OUT_LIK` is no item. Did you mean "OUT_LIKE"',
    "VSP_KERNEL(k, DIGIS, OUT_LIKE(digi, out)) {}": r"should have the form OUT_LIKE\(table, name, other\)",
    "VSP_KERNEL(k, DIGIS FILTER(keep)) {}": "a comma is missing after IN",
    "VSP_KERNEL(k, IN(digis, digi)) {}": 'declares the table "digis". Did you mean "digi"',
    "VSP_KERNEL(k, DIGIS, EMIT(digi, digis)) {}": 'there is an item "digis" already',
    "VSP_HOST_FACTORY(k, PARAM(float, gain)) {}": r"form PARAM\(type, name, default",
    'VSP_HOST_FACTORY(k, PARAM(float, "gain", 1)) {}': "one word of C, without quotes",
    "VSP_STEP(first, DIGIS) {} VSP_FACTORY(k, STEP(frist));": 'the step "frist". Did you mean "first"',
    "VSP_KERNEL(k, DIGIS) { VSP_FOR_ROWS(digis) {} }": r"should have the form VSP_FOR_ROWS\(i, table\)",
    "VSP_KERNEL(k, DIGIS) { VSP_FOR_ROWS(digis, i) {} }": "a new variable first, and then the table",
    "VSP_FUNCTION void f(VSP_IN(digi) d) { VSP_FOR_ROWS(i, d) {} }": "VSP_FOR_ROWS belongs in the body of a kernel",
}


@needs("cc")
def test_a_mistake_in_a_macro_gets_one_message():
    for text, message in MISTAKES.items():
        Path("mine.c").write_text(f"{HEAD}{text}\n")
        said = vesper("build", "mine.c", status=1).stderr
        assert re.fullmatch(f"vesper: mine.c:4: .*{message}.*\n", said), text + "\n" + said
    headers = Path(shutil.which("vesper")).parents[1] / "include"
    assert vesper("compile", "cc", f"-I{headers}", "-c", "mine.c", "-o", "mine.o", status=1).stderr == said


@needs("cc")
@pytest.mark.parametrize("name", ["graphs", "objects"])
def test_a_mistake_beside_sound_macros_is_the_compilers_to_tell(name):
    Path("mine.c").write_text(f'#include "{ROOT}/tests/plugins/{name}.c"\nint number = slip;\n')
    said = vesper("build", "mine.c", "-fsyntax-only", status=1).stderr
    assert "mine.c:2:" in said and "slip" in said and said.endswith("mine.c didn't build.\n"), said


DRIFT = """[job]
plugins = careless
[source]
files = values.csv
[factory drifting]
[sink output]
tables = drifted
file = -
"""


@needs("opencl")
def test_validate_takes_a_tolerance():
    def validate(*options, status):
        return vesper("validate", "job.ini", "--workers", "cpu=1,opencl=1", *options, status=status).stderr

    Path("job.ini").write_text(DRIFT)
    Path("values.csv").write_text("event,x\n1,1.5\n2,-1\n3,0\n4,nan\n5,inf\n")
    assert "which is 3 ulp or 4.44e-16 of it away" in validate(status=1)
    assert "beyond the tolerance of 2 ulp" in validate("--tolerance", "2 ulp", status=1)
    assert "drifting agrees within 3ulp on cpu, opencl0" in validate("--tolerance", "3ulp", status=0)
    assert 'column "single"' in validate("--tolerance", "1e-7", status=1)
    validate("--tolerance", "1e-6", status=0)
    assert 'column "n"' in validate("--tolerance", "0.9", "-P", "drifting.miscounts=true", status=1)
    for wrong in ("4", "-1e-6", "1.5 ulp", "nan", "2 ulps more"):
        assert "a tolerance is" in validate(f"--tolerance={wrong}", status=2)
    assert "no effect" in vesper("run", "job.ini", "-P", "job.tolerance=1e-6", status=2).stderr


@needs("gdb", "cc")
@pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the bundle has no docs")
def test_gdb_stops_at_a_line_of_a_kernel_as_the_manual_shows():
    session = re.search(r"```console\n(.*?)```", (ROOT / "docs" / "debugging.md").read_text(), re.S)[1]
    *before, debugger = re.findall(r"^\$ (.*)", session, re.M)
    for command in before:
        vesper(*shlex.split(command)[1:])
    typed = [word for command in re.findall(r"^\(gdb\) (.*)", session, re.M) for word in ("-ex", command)]
    words = ["gdb", "-batch", "-nx", *typed, *shlex.split(debugger)[1:]]
    done = subprocess.run(words, env=environment(), capture_output=True, text=True, timeout=200, check=False)
    if "ptrace: Operation not permitted" in done.stderr:
        pytest.skip("this machine lets no debugger trace a process")
    for shown in re.findall(r"^(?!\$ |\(gdb\) )(.+)", session, re.M):
        assert re.search(".*".join(map(re.escape, shown.split("..."))), done.stdout.expandtabs()), (
            done.stdout + done.stderr
        )
