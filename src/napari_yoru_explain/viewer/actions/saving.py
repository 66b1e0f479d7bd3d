"""Export from the dock, in the background."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.files import refuse_existing
from napari_yoru_explain.export.exports import export, write_table
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.viewer.actions.actions import Actions
from napari_yoru_explain.viewer.actions.workers import Job
from napari_yoru_explain.viewer.io.exporting import maps_to_export, table_to_export


def export_to(actions: Actions, path: Path, video_speed: float = 1) -> None:
    state = actions.state
    scene, suffix, saved = state.require_scene(), path.suffix.lower(), f"Saved {path}"

    def say(_: object) -> None:
        state.said.emit(f"{saved}.")

    def write_detections() -> None:
        write = partial(write_table, path, table_to_export(scene), scene.frames)
        actions.workers.latest(f"write {path}", write, say)

    if suffix == ".csv":
        refuse_existing(path)
        if scene.known.all():
            write_detections()
        else:
            actions.detecting.detect(range(len(scene.frames)), write_detections)
        return
    if scene.active is None:
        raise bad_data("There is no map to save: explain a detection first.")
    frames = None
    if suffix == ".mp4" and state.frames_text:
        frames = parse_frames(state.frames_text, len(scene.frames), state.every)
        saved += f", with the frames {state.frames_text} of the Find tab"
    maps = maps_to_export(scene, scene.active, path, frames)
    maps = replace(maps, speed=video_speed)
    actions.workers.queue(Job("Exporting", export(maps, path), say))
