"""Set up this checkout, and then run its demo, its tests or its linters.

    python scripts/dev.py demo | test | lint [further arguments]

It needs only Python 3.11 or later. What it installs goes into `.venv`, but for the system
libraries that Qt needs on Debian and Ubuntu.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def is_debian() -> bool:
    try:
        return platform.freedesktop_os_release()["ID"] == "debian"
    except (OSError, AttributeError):
        return False


ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
PIP = (PROGRAMS / "python", "-m", "pip")
HAS_SCREEN = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
QT_PACKAGES = [
    *("fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri"),
    *("libglx-mesa0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1"),
    *("libxcb-randr0", "libxcb-render-util0", "libxcb-shape0", "libxcb-xinerama0"),
    "libxkbcommon-x11-0",
]
SCREEN_PACKAGES = ["xvfb", "xauth"]
VIRTUAL_SCREEN = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"]
SCREEN = [] if HAS_SCREEN else VIRTUAL_SCREEN
TEST_PACKAGES = QT_PACKAGES + ([] if HAS_SCREEN else SCREEN_PACKAGES)
# The report's page is tested in it. Ubuntu has it only as a snap, so there that test is skipped.
BROWSER_PACKAGES = ["chromium"] if is_debian() else []
# The tests compare frames with those of YORU's OpenCV, which lies apart from the installed one.
# YORU pins 4.10.0.82; this build of the same version also imports beside NumPy 2.
YORU_OPENCV = "opencv-python-headless==4.10.0.84"
YORU_OPENCV_FOLDER = "yoru-opencv"


def call(*words: object) -> None:
    if code := subprocess.call([str(word) for word in words], cwd=ROOT):
        sys.exit(code)


def install_python_packages() -> None:
    """Install again only when pyproject.toml has changed, or an NVIDIA driver has come."""
    stamp = HOME / "installed"
    has_driver = shutil.which("nvidia-smi") is not None
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest() + f" {has_driver}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv; the first time takes a few minutes.", flush=True)
    if not PROGRAMS.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    call(*PIP, "install", "-qq", "--no-compile", "-e", ".[qt,dev]")
    if not has_driver or install_cuda_build():
        stamp.write_text(wanted)


def install_cuda_build() -> bool:
    """Replace a torch without CUDA, which is what pip gives Windows. Tell whether all is well."""
    question = (
        "from napari_yoru_explain.detectors.devices import missing_cuda_build;"
        "print(*missing_cuda_build())"
    )
    arguments = subprocess.check_output([PROGRAMS / "python", "-c", question], text=True).split()
    if not arguments:
        return True
    print("There is an NVIDIA driver: installing torch's CUDA build, some gigabytes.", flush=True)
    if failed := subprocess.call([*PIP, *arguments]):
        print("That failed, so the CPU is used for now.", flush=True)
    return not failed


def install_yoru_opencv() -> None:
    if not (folder := HOME / YORU_OPENCV_FOLDER).exists():
        call(*PIP, "install", "-qq", "--no-deps", "--target", folder, YORU_OPENCV)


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
    set_up(*QT_PACKAGES)
    if not HAS_SCREEN:
        print("There is no screen, so the demo only writes its run folder.", flush=True)
    call(PROGRAMS / "napari-yoru-explain", "demo", *["--no-viewer"] * (not HAS_SCREEN), *words)


def test(*words: str) -> None:
    set_up(*TEST_PACKAGES, *BROWSER_PACKAGES)
    install_yoru_opencv()
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # two test processes share the cores
    call(*SCREEN, PROGRAMS / "python", "-m", "pytest", "-n", "2", "--dist", "loadfile", *words)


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
