"""Set up this checkout, and then run its demo, its tests or its linters.

    python scripts/dev.py demo | test | lint [further arguments]

It needs only Python 3.11 or later. What it installs goes into `.venv`, but for the system
libraries that Qt needs on Debian and Ubuntu.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
HAS_SCREEN = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
QT_PACKAGES = (
    "fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglx-mesa0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 "
    "libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0"
)


def call(*words: object) -> None:
    if code := subprocess.call([str(word) for word in words], cwd=ROOT):
        sys.exit(code)


def install_python_packages() -> None:
    """Again only when pyproject.toml has changed."""
    stamp = HOME / "installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv; the first time takes a few minutes.", flush=True)
    if not PROGRAMS.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    call(PROGRAMS / "python", "-m", "pip", "install", "-qq", "--no-compile", "-e", ".[qt,dev]")
    stamp.write_text(wanted)


def install_system_packages(names: list[str]) -> None:
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n"]
    known = subprocess.check_output(query, text=True).splitlines()
    if missing := [name for name in names if f"installed {name}" not in known]:
        print("Installing", *missing, flush=True)
        apt = [*["sudo"] * (os.geteuid() != 0), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        call(*apt, "-qq", "update")
        call(*apt, "-qq", "-o", "Dpkg::Use-Pty=0", "install", "--no-install-recommends", *missing)


def set_up(*system_packages: str) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # only what is used gets compiled, and once
    with ThreadPoolExecutor() as pool:
        system = pool.submit(install_system_packages, list(system_packages))
        install_python_packages()
        system.result()


def demo(*words: str) -> None:
    set_up(*QT_PACKAGES.split())
    if not HAS_SCREEN:
        print("There is no screen, so the demo only writes its run folder.", flush=True)
    call(PROGRAMS / "napari-yoru-explain", "demo", *["--no-viewer"] * (not HAS_SCREEN), *words)


def test(*words: str) -> None:
    set_up(*QT_PACKAGES.split(), *["xvfb", "xauth"] * (not HAS_SCREEN))
    screen = [] if HAS_SCREEN else ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"]
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # two test processes share the cores
    call(*screen, PROGRAMS / "python", "-m", "pytest", "-n", "2", "--dist", "loadfile", *words)


def lint() -> None:
    set_up()
    call(PROGRAMS / "ruff", "check")
    call(PROGRAMS / "ruff", "format", "--check")
    call(PROGRAMS / "lint-imports")
    call(PROGRAMS / "mypy")


if __name__ == "__main__":
    tasks = {"demo": demo, "test": test, "lint": lint}
    if sys.version_info < (3, 11) or len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
