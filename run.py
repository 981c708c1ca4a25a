"""Sets up .venv on first use, then runs the example or the tests. Needs nothing but Python 3.11 or newer.

python3 run.py example
python3 run.py test [pytest's arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python(*arguments: str) -> None:
    if code := subprocess.run([PYTHON, *arguments], cwd=ROOT).returncode:
        sys.exit(code)


def install(package: str) -> None:
    if not PYTHON.exists():
        print("Installing into .venv; this takes a minute or two, once.", flush=True)
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    python("-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", package)


if __name__ == "__main__":
    if sys.argv[1:] == ["example"]:
        install(".")
        python("-m", "daskcluster", "example", "example/people.csv")
        python(
            "-m", "daskcluster", "fit", "example/people.csv", "-k", "3", "-o", "example/sizes", "--overwrite"
        )
    elif sys.argv[1:2] == ["test"]:
        install(".[test]")
        python("-m", "pytest", "-q", "--numprocesses=2", "--dist=loadfile", *sys.argv[2:])
    else:
        sys.exit(__doc__)
