"""Run the tests with the lowest version of each dependency that pyproject.toml allows.

    python scripts/lowest.py [--home FOLDER] [arguments for pytest]

The environment is kept, and brought up to date with pyproject.toml on each run.
"""

import argparse
import os
import venv
from pathlib import Path

import dev

TEST_TOOLS = ("dill", "hypothesis", "pytest", "pytest-qt", "pytest-timeout")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--home", type=Path, default=dev.ROOT / "build" / "lowest")
    options, for_pytest = parser.parse_known_args()
    home = options.home.absolute()
    programs = home / dev.PROGRAMS.name
    python = programs / "python"
    dev.install_system_packages(dev.TEST_PACKAGES)
    if not programs.exists():
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        dev.call(python, "-m", "pip", "install", "-qq", "uv")
    install = (programs / "uv", "pip", "install", "--quiet", "--python", python)
    lowest = ("--resolution", "lowest-direct", "--upgrade", "--only-binary", ":all:")
    dev.call(*install, *lowest, "-r", "pyproject.toml", "--extra", "qt", "--extra", "cluster")
    dev.call(*install, *TEST_TOOLS)
    dev.call(*install, "--no-deps", "--editable", ".")
    dev.call(*install, "--no-deps", "--target", home / dev.YORU_OPENCV_FOLDER, dev.YORU_OPENCV)
    dev.call(*dev.SCREEN, python, "-m", "pytest", *for_pytest)


if __name__ == "__main__":
    main()
