"""An installation without the modules for ROOT, Arrow and ONNX Runtime."""

import os
import shutil
from pathlib import Path

from support import CPU, run, vesper


def test_a_job_is_told_which_module_it_lacks():
    prefix = Path(shutil.which("vesper")).parent.parent
    shutil.copy(next(prefix.glob("lib*/libvesper.so.0")), ".")
    bare = {"LD_LIBRARY_PATH": f"{Path.cwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}", "VESPER_PLUGIN_PATH": ""}
    Path("in.csv").write_text("event,x\n1,2\n")
    job = "[source]\nfiles = in.csv\n[sink output]\ntables = rows\nfile = out.csv\n"
    for keys, module in [({"source__files": "in.root"}, "root"), ({"output__type": "parquet"}, "arrow")]:
        said = run(job, *CPU, status=2, env=bare, **keys)["stderr"]
        assert f'the module "{module}"' in said and "./quickstart extras" in said
    said = run(job + "[factory nn]\ntype = onnx\nmodel = nn.onnx\ninputs = rows.x\n", *CPU, status=2, env=bare)[
        "stderr"
    ]
    assert 'ONNX models need the module "onnx"' in said and "./quickstart extras" in said
    assert 'the module "monitor"' in run(job, *CPU, "--monitor", 0, status=2, env=bare)["stderr"]
    assert "root, which isn't installed" in vesper("list", env=bare).stdout
    assert "./quickstart extras" in vesper("list", "parquet", status=2, env=bare).stderr
