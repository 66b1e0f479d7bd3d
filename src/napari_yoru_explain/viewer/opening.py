"""Turn a path into a scene. This needs no viewer and may run in a worker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.runs.reading import SavedRun
from napari_yoru_explain.runs.stacks import open_stack
from napari_yoru_explain.sources.explain_project import flip_of
from napari_yoru_explain.sources.frames import AbsentFrames
from napari_yoru_explain.sources.kinds import is_run
from napari_yoru_explain.sources.opening import Source, open_source, surroundings, with_table
from napari_yoru_explain.viewer.map_set import MapSet
from napari_yoru_explain.viewer.scene import Scene


def open_scene(path: Path) -> Scene:
    folder = path.parent if path.name.lower() == "manifest.json" else path
    if is_run(folder):
        return run_scene(SavedRun.open(folder))
    if path.is_file() and path.suffix.lower() in (".tif", ".tiff", ".npz"):
        return run_scene(open_stack(path), is_stack=True)
    return _source_scene(path)


def _source_scene(path: Path, video: Path | None = None) -> Scene:
    source = open_source(path, video=video)
    scene = Scene(source)
    others = (one for one in source.videos if one != source.frames.path)
    scene.others = {one.name: partial(_source_scene, path, one) for one in others}
    return scene


def run_scene(
    run: SavedRun, video_id: str | None = None, video: Path | None = None, *, is_stack: bool = False
) -> Scene:
    """One of a run's sources with its maps. If its frames are gone or changed, the maps alone."""
    inputs = run.inputs()
    if not inputs:
        raise bad_data(f"{run.folder} names no video or images.")
    finished = run.finished()
    video_id = video_id or (finished[0].row["video_id"] if finished else next(iter(inputs)))
    item, events = inputs[video_id], run.events_of(video_id)
    again: Callable[..., Scene] = partial(run_scene, run, is_stack=is_stack)
    try:
        frames = run.frames(video_id, video)
        source = with_table(surroundings(frames))
    except ExplainError as error:
        first = next((event for event in events if event.ok), None)
        if video is not None or first is None:
            raise
        height, width = first.map(first.map_names[0]).shape
        count = max(event.frame_index for event in events) + 1
        note = f"{error} The maps are shown without it."
        source = Source(AbsentFrames(count, (height, width), str(error)), note=note)
        source.frames.flip = flip_of(item)
    scene = Scene(_with_model(source, run))
    if isinstance(source.frames, AbsentFrames) and item.get("kind") != "layer":
        scene.locate = partial(again, video_id)
    maps = MapSet(run.header, scene.flip, None if is_stack else run.folder)
    maps.replace(events)
    scene.add_maps(maps)
    scene.settings, scene.located = run.header.settings, video
    with suppress(ExplainError):
        scene.options = run.header.model_options()
    scene.index = next((event.frame_index for event in events if event.ok), 0)
    scene.others = {
        f"{other.get('name') or other.get('path')} ({name})": partial(again, name)
        for name, other in inputs.items()
        if name != video_id
    }
    return scene


def _with_model(source: Source, run: SavedRun) -> Source:
    """The run's own model comes first. If it has changed, the user is told."""
    if not run.header.part("model").get("path"):
        return source
    try:
        model = run.find(run.header.part("model"))
    except ExplainError as error:
        return replace(source, note=f"{source.note} {error}".strip())
    return replace(source, models=list(dict.fromkeys([model, *source.models])))
