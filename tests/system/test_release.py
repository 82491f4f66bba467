"""What an installation has, the interface that must stay, and the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import CPU, ROOT, build, needs, run, vesper

pytestmark = pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the bundle is no whole installation")
PREFIX = Path(shutil.which("vesper")).parent.parent
HEADERS = sorted(path.relative_to(PREFIX / "include") for path in PREFIX.glob("include/**/*.h"))


def output_of(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert (done.returncode == 0) == (status == 0), done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("compiler", ["cc -x c -std=c11", pytest.param("c++ -x c++ -std=c++17", marks=needs("c++"))])
def test_each_public_header_compiles_alone(compiler):
    assert len(HEADERS) > 20
    for header in HEADERS:
        Path(f"{header.stem}.c").write_text(f"#include <{header}>\nint main(void) {{ return 0; }}\n")
    build(f"{compiler} -Wall -Wextra -Werror -fsyntax-only *.c $(pkg-config --cflags vesper)")


@needs("nm", "readelf")
def test_the_library_exports_just_what_the_headers_declare():
    library = next(PREFIX.glob("lib*/libvesper.so"))
    text = "".join((PREFIX / "include" / header).read_text() for header in HEADERS)
    declared = set(re.findall(r"^VSP_API [^;(]*?\b(vsp_\w+)\(", text, re.M))
    exported = re.findall(
        r" [A-Z] (\S+)", re.sub(r".* A VESPER_.*", "", output_of("nm", "-D", "--defined-only", library))
    )
    # The maths functions are declared by a macro, and each has its forms for vectors.
    maths = re.findall(r"\w+\((\w+)\)", re.search(r"#define VSP_I_MATHS\(.*?\)(.*?[^\\])\n", text, re.S)[1])
    declared |= {"vsp_register", *(f"vsp_i_{name}{suffix}" for name in maths for suffix in ("", "f"))}
    assert {re.sub(r"^_ZGV[b-e]N\d+v+_|@@VESPER_.*", "", name) for name in exported} == declared
    assert all("@@VESPER_" in name for name in exported) and "[libvesper.so.0]" in output_of("readelf", "-d", library)


@needs("abidiff")
@pytest.mark.parametrize(
    "header, old, new, breaks",
    [
        ("io.h", "vsp_source_file(const vsp_source *source)", "vsp_source_file(const vsp_source *source, int)", True),
        ("io.h", "VSP_API uint64_t vsp_output_size(", "// ", True),
        ("io.h", "    bool without_file;", "    void *more;\n    bool without_file;", True),
        ("io.h", "    VSP_READ_MORE,", "    VSP_READ_SOME,\n    VSP_READ_MORE,", True),
        ("bulk.h", "} vsp_bulk_rows;", "int more;\n} vsp_bulk_rows;", True),
        ("io.h", "} vsp_sink_type;", "void *more;\n} vsp_sink_type;", True),
        ("factory.h", "} vsp_boundary;", "void *more;\n} vsp_boundary;\nVSP_API void vsp_more(void);", False),
    ],
)
def test_a_break_of_the_binary_interface_is_noticed(header, old, new, breaks):
    shutil.copytree(PREFIX / "include", "include")
    path = Path("include/vesper") / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert ("summary" in output_of(ROOT / "scripts" / "check-abi", "include", status=breaks)) or not breaks


@pytest.mark.parametrize(
    "file, included, words",
    [("src/table/a.c", "run/run.h", "later layer"), ("codelets/a.c", "base/base.h", "not for")],
)
def test_an_include_across_layers_is_noticed(file, included, words):
    for folder in ("src/table", "codelets"):
        Path(folder).mkdir(parents=True)
    Path(file).write_text(f'#include "{included}"\n')
    assert words in output_of(sys.executable, ROOT / "scripts" / "check_layers.py", ".", status=1)


def test_a_cycle_of_includes_is_noticed():
    Path("src/table").mkdir(parents=True)
    Path("src/table/a.c").write_text('#include "table/a.h"\n#include "table/b.h"\n')
    check = (sys.executable, ROOT / "scripts" / "check_layers.py", ".")
    assert not output_of(*check)
    Path("src/table/b.h").write_text('#include "table/a.h"\n')
    assert "include each other" in output_of(*check, status=1)


@pytest.mark.parametrize("way", ["pkg-config", pytest.param("cmake", marks=needs("cmake"))])
def test_a_plugin_builds_outside_the_tree(way):
    shutil.copytree(PREFIX / "share" / "doc" / "vesper" / "examples" / "gain", "gain")
    if way == "cmake":
        build(f"cmake -S gain -B build -DCMAKE_PREFIX_PATH={PREFIX} && cmake --build build && cp build/gain.so gain")
    else:
        build(
            "cd gain && cc -O3 -shared -fPIC gain.c -o gain.so $(PKG_CONFIG_PATH=.. pkg-config --cflags --libs vesper)"
        )
    assert run(Path("gain/job.ini"), *CPU)["stdout"].startswith("run,event,energy\n")


def subcommands():
    return re.findall(r"^  ([a-z]+) ", vesper("--help").stdout, re.M)


@needs("help2man")
def test_each_subcommand_has_a_man_page():
    pages = {path.stem: path.read_text() for path in PREFIX.glob("share/man/man1/*.1")}
    assert {f"vesper-{name}" for name in subcommands()} | {"vesper"} <= set(pages)
    assert r"\-\-resume" in pages["vesper-run"]


@pytest.mark.parametrize(
    "words, expected",
    [
        ("vesper me", "merge"),
        ("vesper run --res", "--resume"),
        ("vesper conditions ad", "add"),
        ("vesper run --on cu", "cuda"),
    ],
)
def test_bash_completes(words, expected):
    script = PREFIX / "share" / "bash-completion" / "completions" / "vesper"
    typed = f". {script}; COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _vesper vesper; echo ${{COMPREPLY[@]}}"
    assert output_of("bash", "-c", typed).strip() == expected


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manuals_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
