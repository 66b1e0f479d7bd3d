"""Run the tests in a Windows Python under Wine, on Debian 12.

    python scripts/wine.py [--home FOLDER] [--locale ja_JP] [arguments for pytest]

The first run builds that Python, with Windows' own wheels, and needs micromamba on the PATH.
Later runs reuse it, for whichever checkout this script lies in.
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import dev

SYSTEM_PACKAGES = ["binutils-mingw-w64-x86-64", "locales", "wine", "wine64"]
# Wine 8 lacks functions that Python 3.12 calls, and the ICU library that Qt 6.10 is linked to.
PYTHON = "3.11"
OLDER_QT = "PyQt6<6.10\nPyQt6-Qt6<6.10\n"
# Wheels that were written in Rust take their random bytes from a library that Wine 8 lacks.
RANDOM_BYTES = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
SITE_CUSTOMIZE = '''"""Keep the libraries, in every process, away from what Wine 8 does not have."""

import sys
import time


class BeforeWidgets:
    """Qt aborts when it asks for the theme's colours, so it is told not to once it is in use."""

    def find_spec(self, name, path, target=None):
        if name == "PyQt6.QtWidgets":
            from PyQt6.QtGui import QGuiApplication

            QGuiApplication.setDesktopSettingsAware(False)


sys.meta_path.insert(0, BeforeWidgets())
# Windows' clock ticks 64 times a second, and dask waits until it reads the same time twice.
time.time = staticmethod(lambda: time.time_ns() // 15_625_000 / 64)
'''


class Windows:
    """A Windows Python, its Wine prefix and the tools that build them, all in one folder."""

    def __init__(self, home: Path, locale: str) -> None:
        self.home, self.locale = home, f"{locale}.UTF-8"
        self.python = home / "python"
        self.packages = self.python / "Lib" / "site-packages"

    def environment(self) -> dict[str, str]:
        """Give the variables for Wine. Those that would force UTF-8 on Python are left out."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "LC_"))}
        programs = (self.python, self.python / "Scripts", self.python / "Library" / "bin")
        return kept | {
            "WINEPREFIX": str(self.home / "prefix"),
            "WINEDEBUG": "-all",
            "WINEPATH": ";".join(f"Z:{folder}" for folder in programs),
            # Take Microsoft's C runtime, offer no downloads, and open no debugger after a crash.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
            "LOCPATH": str(self.home / "locales"),
            "LANG": self.locale,  # Wine derives the code page from it
            "KMP_AFFINITY": "disabled",  # otherwise torch aborts on Wine's list of processors
        }

    def run(self, *words: object, screen: bool = False) -> None:
        """Run a Windows program in the checkout, and stop this script if it fails."""
        command = [*(dev.VIRTUAL_SCREEN if screen else ()), "wine", *map(str, words)]
        # Python does not start under Wine when its output is a Linux file, so it gets a pipe.
        with subprocess.Popen(
            command,
            cwd=dev.ROOT,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout is not None
            while printed := os.read(process.stdout.fileno(), 4096):
                os.write(sys.stdout.fileno(), printed)
        # A Wine that is still running would keep its screen, or its lack of one, for the next.
        subprocess.run(["wineserver", "--wait"], env=self.environment(), check=True)
        if process.returncode:
            sys.exit(process.returncode)

    def make_locale(self) -> None:
        folder = self.home / "locales" / self.locale
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            dev.call("localedef", "-f", "UTF-8", "-i", self.locale.partition(".")[0], folder)

    def make_prefix(self) -> None:
        library = self.home / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
        if library.exists():
            return
        self.run("winecfg", "-v", "win10")
        exports = self.home / "bcryptprimitives.def"
        exports.write_text(RANDOM_BYTES)
        dev.call("x86_64-w64-mingw32-ld", "--shared", "--entry=0", "-o", library, exports)

    def make_python(self) -> None:
        if (self.python / "python.exe").exists():
            return
        if not shutil.which("micromamba"):
            sys.exit("The Windows Python comes from conda-forge: install micromamba first.")
        source = ("--platform", "win-64", "--override-channels", "--channel", "conda-forge")
        wanted = (f"python={PYTHON}", "ucrt", "vc14_runtime")
        dev.call("micromamba", "create", "--quiet", "--yes", "-p", self.python, *source, *wanted)
        # micromamba also lays out Linux's folders, and Wine would take that lib for Lib.
        for name in ("bin", "lib"):
            shutil.rmtree(self.python / name, ignore_errors=True)

    def install_wheels(self, folder: Path, *words: object) -> None:
        """Use uv, because pip would choose the dependencies that Linux needs."""
        tools = self.home / "tools" / "bin"
        if not (tools / "uv").exists():
            venv.create(tools.parent, with_pip=True)
            dev.call(tools / "pip", "install", "-qq", "uv")
        system = ("--python-platform", "windows", "--python-version", PYTHON, "--no-build")
        place = ("--python", tools / "python", "--target", folder)
        dev.call(tools / "uv", "pip", "install", "--quiet", *system, *place, *words)

    def install_packages(self) -> None:
        overrides = self.home / "overrides.txt"
        overrides.write_text(OLDER_QT)
        project = ("-r", "pyproject.toml", "--extra", "qt", "--extra", "dev")
        builders = ("pip", "hatchling", "editables")
        self.install_wheels(self.packages, *project, *builders, "--overrides", overrides)
        self.install_wheels(self.python / dev.YORU_OPENCV_FOLDER, "--no-deps", dev.YORU_OPENCV)
        (self.packages / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
        offline = ("--no-deps", "--no-index", "--no-build-isolation")
        self.run("python", "-m", "pip", "install", "-qq", *offline, "--editable", ".")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--home", type=Path, default=dev.ROOT / "build" / "wine")
    parser.add_argument("--locale", default="en_US", help="ja_JP gives the code page 932")
    options, for_pytest = parser.parse_known_args()
    dev.install_system_packages([*SYSTEM_PACKAGES, *dev.QT_PACKAGES, *dev.SCREEN_PACKAGES])
    windows = Windows(options.home.absolute(), options.locale)
    windows.make_locale()
    windows.make_python()
    windows.make_prefix()
    windows.install_packages()
    windows.run("python", "-m", "pytest", *for_pytest, screen=True)


if __name__ == "__main__":
    main()
