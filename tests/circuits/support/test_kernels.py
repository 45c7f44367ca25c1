import subprocess
import sys
from pathlib import Path
from shutil import copytree, ignore_patterns

import circuits

CALLEE = "from circuits.support.kernels import kernel\n@kernel\ndef inner(): return {}\n"
CALLER = """from circuits.callee import inner
from circuits.support.kernels import kernel
@kernel
def outer(): return inner()
"""


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    package = tmp_path / "circuits"
    copytree(Path(circuits.__file__).parent, package, ignore=ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    for value in ("1", "22"):
        (package / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-c", "from circuits.caller import outer; print(outer())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == value
