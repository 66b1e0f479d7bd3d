"""Open whatever the user names, and find what belongs to it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.files import quick_id
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.sources.explain_project import ExplainProject
from napari_yoru_explain.sources.frames import AbsentFrames, Decoding, Frames, OnProgress
from napari_yoru_explain.sources.image_sets import (
    open_data_set,
    open_folder,
    open_images,
    project_images,
)
from napari_yoru_explain.sources.images import ImageFrames
from napari_yoru_explain.sources.kinds import VIDEO_SUFFIXES, entry, images_in, is_image, is_yaml
from napari_yoru_explain.sources.labels import read_labels
from napari_yoru_explain.sources.project import Project, condition_model, is_condition_file
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.video import VideoFrames
from napari_yoru_explain.sources.yoru_csv import is_detection_file, read_detections

_IMAGE_RESULTS = "image_analysis_results.csv"
_TABLE_ENDINGS = ("_tracks", "_detections", "_detect")
_BLANK_SIDES = (64, 4096)  # the least and the most, for the boxes of a file without its video


@dataclass(frozen=True)
class Source:
    """Frames, with the detections, models and other videos that were found around them."""

    frames: Frames
    table: DetectionTable | None = None
    models: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    note: str = ""
    """Why something that lies beside the frames could not be read."""
    model_options: Mapping[Path, DetectorOptions] = field(default_factory=dict)
    other_sources: Mapping[str, str] = field(default_factory=dict)
    """A YORU-Explain project also has options for its models, and the ids of sources by name."""


def open_frames(
    path: str | os.PathLike[str],
    *,
    v_flip: bool = False,
    h_flip: bool = False,
    follow_colour_tags: bool = False,
    scale_to_8_bit: bool = False,
    on_progress: OnProgress | None = None,
) -> Frames:
    """Open a video, images, a YORU project or a YOLO data set as a sequence of B,G,R frames.

    The defaults give YORU's pixels; `Decoding` describes the two other ways. `on_progress` is told
    the share that is done, if every frame has to be decoded first.
    """
    frames = _frames_at(Path(path).absolute(), on_progress)
    frames.flip = Flip(v_flip, h_flip)
    return frames.decoded_as(Decoding(follow_colour_tags, scale_to_8_bit), on_progress)


def _frames_at(path: Path, on_progress: OnProgress | None) -> Frames:
    if not path.exists():
        raise bad_data(f"{path} cannot be read: there is no such file or folder.")
    if path.name.lower() == "config.yaml":
        path = path.parent
    if path.is_file():
        if is_yaml(path.name):
            return open_data_set(path)
        return open_images(path, [path]) if is_image(path.name) else VideoFrames(path, on_progress)
    if project := Project.at(path):
        if files := project_images(project):
            return open_images(path, files)
        if videos := project.videos():
            return VideoFrames(videos[0], on_progress)
        return open_images(path, images_in(path))
    return open_folder(path)


def runs_folder(frames: Frames) -> Path:
    """Where runs go by default: into the YORU project, or else beside the frames."""
    if frames.path is None:
        return Path.home() / "yoru-explain" / "runs"
    project = Project.around(frames.path)
    return (project.folder if project else frames.path.parent) / "runs"


def open_source(
    path: Path,
    encoding: str = "utf-8",
    *,
    video: Path | None = None,
    source_id: str | None = None,
    on_progress: OnProgress | None = None,
) -> Source:
    """Also takes a detection file or a condition file, and looks for its video beside it.

    `video` picks another of the videos that the source at `path` offers, and `source_id`
    another of the sources of a YORU-Explain project.
    """
    path = path.absolute()
    if project := ExplainProject.at(path.parent if path.name == "project.json" else path):
        return _from_explain_project(project, encoding, source_id, on_progress)
    path = video or path
    is_table = path.suffix.lower() == ".csv"
    is_condition = is_yaml(path.name) and path.is_file() and is_condition_file(path)
    place = _frames_beside(path) if is_table or is_condition else path
    if place is None and is_table:
        return _without_video(path, encoding)
    if place is None:
        raise bad_data(f"{path} has no video of the same name beside it: open the video itself.")
    source = surroundings(open_frames(place, on_progress=on_progress), encoding)
    if is_table:
        return replace(source, table=read_detections(path, source.frames, encoding))
    return with_table(source, encoding)


def labels_of(frames: Frames, encoding: str) -> DetectionTable | None:
    """Only images can have any."""
    return read_labels(frames, encoding) if isinstance(frames, ImageFrames) else None


def with_table(source: Source, encoding: str = "utf-8") -> Source:
    """With the frames' labels, or else YORU's result file for them."""
    frames = source.frames
    if (labels := labels_of(frames, encoding)) is not None:
        return replace(source, table=labels)
    try:
        path = table_beside(frames)
        return replace(source, table=read_detections(path, frames, encoding) if path else None)
    except ExplainError as error:  # the frames are still of use
        return replace(source, note=f"{source.note} {error}".strip())


def surroundings(frames: Frames, encoding: str = "utf-8") -> Source:
    if frames.path is None:
        return Source(frames)
    project, note = Project.around(frames.path), ""
    models = project.models() if project else sorted(frames.path.parent.glob("[!.]*.pt"))
    condition = entry(frames.path.parent, f"{_recording(frames.path)}.yaml")
    try:
        if condition and is_condition_file(condition):
            models = list(dict.fromkeys([condition_model(condition, encoding), *models]))
    except ExplainError as error:
        note = str(error)
    return Source(frames, None, models, project.videos() if project else [], note)


def table_beside(frames: Frames) -> Path | None:
    """YORU's result file for these frames, by its name."""
    if frames.path is None:
        return None
    folder, names = frames.path, [_IMAGE_RESULTS]
    if frames.kind == "video":
        stems = dict.fromkeys([frames.path.stem, _recording(frames.path)])
        folder = frames.path.parent
        names = [f"{stem}{ending}.csv" for ending in ("", *_TABLE_ENDINGS) for stem in stems]
    found = filter(None, (entry(folder, name) for name in names))
    return next(filter(is_detection_file, found), None)


def _recording(video: Path) -> str:
    return video.stem.removesuffix("_vid")


def _frames_beside(path: Path) -> Path | None:
    if path.name.lower() == _IMAGE_RESULTS:
        return path.parent
    stems = dict.fromkeys([path.stem, *(path.stem.removesuffix(end) for end in _TABLE_ENDINGS)])
    names = (
        f"{stem}{vid}{end}" for stem in stems for vid in ("", "_vid") for end in VIDEO_SUFFIXES
    )
    return next(filter(None, (entry(path.parent, name) for name in names)), None)


def _without_video(path: Path, encoding: str) -> Source:
    """Frames that cannot be read, as many and as large as the file's boxes need."""
    table = read_detections(path, None, encoding)
    reason = f"{path.name} has no video of the same name beside it."
    width, height = table.rows["box"][:, 2:].max(0, initial=0).clip(*_BLANK_SIDES).astype(int)
    frames = AbsentFrames(int(table.frames.max(initial=0)) + 1, (int(height), int(width)), reason)
    return Source(frames, table, note=f"{reason} Its detections are shown without it.")


def _from_explain_project(
    project: ExplainProject, encoding: str, source_id: str | None, on_progress: OnProgress | None
) -> Source:
    sources, models = project.sources(), project.models()
    source = next((one for one in sources if one.source_id == source_id), sources[0])
    frames = open_frames(source.path, on_progress=on_progress).flipped(source.flip)
    others = {one.label: one.source_id for one in sources if one is not source}
    opened = Source(frames, models=list(models), model_options=models, other_sources=others)
    if source.quick_id and source.path.is_file() and quick_id(source.path) != source.quick_id:
        note = f"{source.path} has changed since it was added, so the project's boxes are left out."
        return replace(opened, note=note)
    if source.detections is not None:
        return replace(opened, table=read_detections(source.detections, frames, encoding))
    return replace(opened, table=project.events(source))
