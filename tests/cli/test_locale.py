"""Commands on a terminal that knows only ASCII."""

import os
import subprocess
import sys
from pathlib import Path


def test_a_name_that_the_locale_lacks_is_escaped(tmp_path):
    done = subprocess.run(
        [Path(sys.executable).with_name("hotloop"), "init", "étude"],
        cwd=tmp_path,
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0 and rb"\xe9tude" in done.stdout, done.stderr
