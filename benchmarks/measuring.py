"""Clocks, memory and tables."""

import platform
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import psutil

from tests.support.shared import PROJECT

V5, V11 = (PROJECT / name / "weights" / "best.pt" for name in ("exp_yolov5s", "exp_yolo11n"))
VIDEO = PROJECT / "videos" / "flies.mp4"


def seconds(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


@contextmanager
def peak_memory():
    """Gives a list that ends up holding the most megabytes gained during the block."""
    before, gained, ended = megabytes(), [0.0], threading.Event()

    def watch():
        while not ended.wait(0.02):
            gained[0] = max(gained[0], megabytes() - before)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield gained
    finally:
        ended.set()


def in_new_process(function, *arguments):
    """So that nothing is warm, and no memory is left over."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def chosen(names):
    """Those that hold one of the command's words, or else all."""
    if not PROJECT.is_dir():
        sys.exit(f"The benchmarks need the real flies and models in {PROJECT}.")
    print(f"{platform.platform()}, {psutil.cpu_count()} cores\n")
    return [name for name in names if any(word in name for word in sys.argv[1:] or [""])]


def print_table(rows):
    """Dictionaries with the same keys as Markdown, each as soon as it comes."""
    for place, row in enumerate(rows):
        for cells in ([row, ["---"] * len(row)] if not place else []) + [row.values()]:
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()
