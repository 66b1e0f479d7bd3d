"""Damage the files that users bring, and see that only clear errors come of it.

python -m tests.support.fuzzing table|project|run [seconds of processor time] [seed]
"""

import copy
import itertools
import json
import logging
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

from napari_yoru_explain import ExplainError, Run, open_run
from napari_yoru_explain.core.progress import finish
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.export.exports import export
from napari_yoru_explain.export.patches import patch_picture
from napari_yoru_explain.export.wording import caption, summary
from napari_yoru_explain.sources.video_writing import video_writer
from napari_yoru_explain.viewer.canvas.layers import scene_layers
from napari_yoru_explain.viewer.io.exporting import maps_to_export
from napari_yoru_explain.viewer.io.opening import open_scene
from napari_yoru_explain.viewer.io.reader import get_reader
from napari_yoru_explain.viewer.state.listing import Listing
from tests.support.projects import CONFIG
from tests.support.runs import image_folder, toy_run
from tests.support.toys import Toy, two_squares

NUMBERS = "nan inf -1 0 1 0.5 1e308 1e400 99999999999999999999 4000000000 true null ² ٣"
MARKS = "\" ' , ; . : # & *a !!python/name:os.system [ ] { } - ../.. / \\ =1+1 ok failed ハエ"
WORDS = [*NUMBERS.split(), *MARKS.split(), *" \t\n\r\0\ufeff", "", "x" * 300, "9" * 5000]
VALUES = [None, True, -1, 0, 10**30, 0.5, float("nan"), [], {}, [[]], [{}], {"path": 1}, *WORDS]


def damaged(data, rng):
    choice = rng.random()
    if choice < 0.75 and data.startswith(b"{"):
        with suppress(ValueError):
            return json.dumps(_with_another_value(json.loads(data), rng)).encode()
    if choice < 0.6 and not data.startswith((b"PK", b"II", b"\x89")):
        parts = re.split(rb"([,:\s]+)", data)
        parts[rng.randrange(len(parts))] = rng.choice(WORDS).encode()
        return b"".join(parts)
    lines, place = data.splitlines(True) or [b""], rng.randrange(len(data) + 1)
    line = rng.randrange(len(lines))
    return rng.choice(
        [
            data[:place],
            data[:place] + rng.randbytes(1) + data[place + 1 :],
            data[:place] + rng.randbytes(2) + data[place + 2 :],
            data[:place] + rng.choice(WORDS).encode() + data[place:],
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join([*lines[:line], rng.choice(lines), *lines[line:]]),
        ]
    )


def _with_another_value(content, rng):
    if not isinstance(content, dict | list) or not content or rng.random() < 0.1:
        return copy.deepcopy(rng.choice(VALUES))
    key = rng.choice(list(content) if isinstance(content, dict) else range(len(content)))
    if rng.random() < 0.1:
        del content[key]
    else:
        content[key] = _with_another_value(content[key], rng)
    return content


def _write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def _video(path):
    with video_writer(path, (64, 128), 30) as add:
        for _ in range(4):
            add(two_squares())


def tables(folder):
    """Like the next two, this gives each file to damage with the path to open then."""
    box, rest = "x1,y1,x2,y2", "confidence,class,class_name"
    files = {
        "a.csv": f"frame,{box},{rest},tracking_id\n0,1,2,30,40,.5,0,交尾,3\n2,1,2,30,40,.6,1,b,3\n",
        "b.csv": f"frame,{box},cx,cy,w,h,angle,{rest}\n".replace(",", ";")
        + "0;1;2;3;4;2;3;2;2;0,3;0,5;0;a\n",
        "c_detect.csv": f"{box},{rest},total_time\n1,2,3,4,.5,0,a,0.1\n1,2,3,4,.5,0,a,0.2\n",
        "c_log.csv": "frame,total_time\n0,0.1\n1,0.2\n",
        "d_tracks.csv": f"frame_id,track_id,{box},{rest},predicted\n"
        "0,1,1,2,3,4,.5,0,a,0\n1,,,,,,,,,\n",
        "images/image_analysis_results.csv": f"file_name,{box},{rest}\n0,1,2,3,4,.5,0,a\n",
    }
    _write(folder, files)
    image_folder(folder / "images", [two_squares()])
    for name in ("a", "b", "c_vid", "d"):
        _video(folder / f"{name}.mp4")
    return {folder / name: folder / name.replace("_log", "_detect") for name in files}


def projects(folder):
    sources = [
        {"source_id": "s", "path": "../live_vid.mp4", "v_flip": True, "detections_files": []}
    ]
    files = {
        "yoru/config.yaml": CONFIG,
        "yoru/all_label_images/classes.txt": "pair\nsolo\n",
        "yoru/all_label_images/0.txt": "0 0.5 0.5 0.2 0.2\n1 .1 .1 .3 .1 .3 .3 .1 .3\n",
        "live.yaml": "model:\n  yolo_model_path: C:/lab/best.pt\n",
        "explain/project.json": json.dumps(
            {"kind": "yoru-explain-project", "models": [{"path": "../best.pt"}], "sources": sources}
        ),
        "explain/events.csv": "source_id,frame_index,class_id,x1,y1,x2,y2,score,track_id\n"
        "s,0,0,1,2,30,40,0.5,2\n",
    }
    _write(folder, files | {"best.pt": ""})
    image_folder(folder / "yoru" / "all_label_images", [two_squares()] * 2)
    _video(folder / "live_vid.mp4")
    names = [*files, "yoru/all_label_images/0.png"]
    return {folder / name: folder / name.partition("/")[0] for name in names}


def runs(folder):
    toy_run(folder, tracked=True).finish()
    run = folder / "runs" / "run"
    scene, stacks = open_scene(run), [folder / "maps.npz", folder / "maps.tif"]
    for stack in stacks:
        finish(export(maps_to_export(scene, scene.active, stack), stack))
    names = ["manifest.json", "config.json", "results.csv", "maps/ev-0002__occlusion.npz"]
    return {run / name: run for name in names} | {stack: stack for stack in stacks}


READERS = {"table": tables, "project": projects, "run": runs}


def use(path):
    """What the viewer does with it, short of drawing."""
    get_reader(str(path))
    scene = open_scene(path)
    for data, _, kind in scene_layers(scene):
        if kind == "image":
            data[scene.index]
    listing = Listing(scene.table, scene.events)
    listing.passing(Filter())
    listing.next_class_change((0, None))
    for event in scene.events:
        summary(event)
        caption(event, scene.active.header)
        if event.ok and scene.frames.kind != "absent":
            patch_picture(
                event, scene.source_of(scene.active), scene.active.header.settings, (90, 30), 50
            )
    if (path / "manifest.json").exists():
        open_run(path).finished()
        Run.resume(path, detector=Toy()).finish()


def findings(reader, folder, seed=0):
    """For each damaged file None, or what went wrong other than a clear error."""
    rng, targets = random.Random(seed), READERS[reader](folder)
    whole = {file: file.read_bytes() for file in targets}
    for path in targets.values():
        use(path)
    while True:
        file = rng.choice(list(targets))
        data = whole[file]
        for _ in range(rng.choice((1, 1, 2, 4))):
            data = damaged(data, rng)
        file.write_bytes(data)
        try:
            with suppress(ExplainError), warnings.catch_warnings(action="ignore"):
                use(targets[file])
            yield None
        except Exception as error:
            own = [f for f in traceback.extract_tb(error.__traceback__) if "_explain" in f.filename]
            place = f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            yield f"{place} {type(error).__name__}", f"{file.name}: {str(error)[:150]}"
        for file, data in whole.items():
            if file.read_bytes() != data:
                file.write_bytes(data)


def main(reader, seconds="600", seed="0"):
    logging.disable()
    seen, end = set(), time.process_time() + float(seconds)
    with tempfile.TemporaryDirectory() as folder:
        every = findings(reader, Path(folder), int(seed))
        tried = 0
        for finding in itertools.takewhile(lambda _: time.process_time() < end, every):
            tried += 1
            if finding and finding[0] not in seen:
                seen.add(finding[0])
                print(*finding, flush=True)
    print(f"{tried:,} damaged files, {len(seen)} kinds of unclear error")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
