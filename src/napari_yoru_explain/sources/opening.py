"""Open whatever the user names, and find what belongs to it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.sources.explain_project import ExplainProject, flip_of
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.images import ImageFrames, images_in
from napari_yoru_explain.sources.kinds import VIDEO_SUFFIXES, entry, is_image
from napari_yoru_explain.sources.labels import read_classes, read_labels
from napari_yoru_explain.sources.project import Project, condition_model
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.video import VideoFrames
from napari_yoru_explain.sources.yoru_csv import is_detection_file, read_detections

_IMAGE_RESULTS = "image_analysis_results.csv"
_TABLE_ENDINGS = ("_tracks", "_detections", "_detect")


@dataclass(frozen=True)
class Source:
    """Frames, with the detections, models and other videos that were found around them."""

    frames: Frames
    table: DetectionTable | None = None
    models: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    note: str = ""
    """Why something that lies beside the frames could not be read."""


def open_frames(
    path: str | os.PathLike[str], *, v_flip: bool = False, h_flip: bool = False
) -> Frames:
    """A video, an image, a folder of images or a YORU project as a sequence of B,G,R frames."""
    frames = _frames_at(Path(path).absolute())
    frames.flip = Flip(v_flip, h_flip)
    return frames


def _frames_at(path: Path) -> Frames:
    if not path.exists():
        raise bad_data(f"{path} cannot be read: there is no such file or folder.")
    if path.name.lower() == "config.yaml":
        path = path.parent
    if path.is_file():
        return ImageFrames(path, [path]) if is_image(path.name) else VideoFrames(path)
    project = Project.at(path)
    for folders in project.image_folders() if project else ():
        if files := [file for folder in folders for file in images_in(folder)]:
            return ImageFrames(path, files)
    if project and (videos := project.videos()):
        return VideoFrames(videos[0])
    return ImageFrames(path, images_in(path))


def runs_folder(frames: Frames) -> Path:
    """Where runs go by default: into the YORU project, or else beside the frames."""
    if frames.path is None:
        return Path.home() / "yoru-explain" / "runs"
    project = Project.around(frames.path)
    return (project.folder if project else frames.path.parent) / "runs"


def open_source(path: Path, encoding: str = "utf-8", *, video: Path | None = None) -> Source:
    """Also takes a detection file or a condition file, if its frames lie beside it.

    `video` picks another of the videos that the source at `path` offers.
    """
    path = path.absolute()
    if project := ExplainProject.at(path.parent if path.name == "project.json" else path):
        return _from_explain_project(project, encoding, video)
    path = video or path
    if path.suffix.lower() == ".csv":
        frames = open_frames(_frames_beside(path))
        return replace(surroundings(frames), table=read_detections(path, frames, encoding))
    is_condition = path.suffix.lower() in (".yaml", ".yml") and path.name.lower() != "config.yaml"
    frames = open_frames(_frames_beside(path) if is_condition else path)
    return with_table(surroundings(frames), encoding)


def with_table(source: Source, encoding: str = "utf-8") -> Source:
    """With the frames' labels, or else YORU's result file for them."""
    frames = source.frames
    if isinstance(frames, ImageFrames) and (names := _class_names(frames)) is not None:
        labels = read_labels(frames, names)
        if labels.labelled:
            return replace(source, table=labels)
    try:
        path = table_beside(frames)
        return replace(source, table=read_detections(path, frames, encoding) if path else None)
    except ExplainError as error:  # the frames are still of use
        return replace(source, note=str(error))


def surroundings(frames: Frames) -> Source:
    if frames.path is None:
        return Source(frames)
    project = Project.around(frames.path)
    models = project.models() if project else sorted(frames.path.parent.glob("[!.]*.pt"))
    if condition := entry(frames.path.parent, f"{_recording(frames.path)}.yaml"):
        with suppress(ExplainError):
            models = list(dict.fromkeys([condition_model(condition), *models]))
    return Source(frames, None, models, project.videos() if project else [])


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


def _frames_beside(path: Path) -> Path:
    if path.name.lower() == _IMAGE_RESULTS:
        return path.parent
    stems = dict.fromkeys([path.stem, *(path.stem.removesuffix(end) for end in _TABLE_ENDINGS)])
    names = (
        f"{stem}{vid}{end}" for stem in stems for vid in ("", "_vid") for end in VIDEO_SUFFIXES
    )
    video = next(filter(None, (entry(path.parent, name) for name in names)), None)
    if video is None:
        raise bad_data(
            f"{path} has no video of the same name beside it: open the video, then load this file "
            "in the YORU Explain widget."
        )
    return video


def _class_names(frames: ImageFrames) -> dict[int, str] | None:
    """None if the images are not labelled ones."""
    assert frames.path is not None
    project = Project.at(frames.path)
    configured = project.class_names() if project else None
    classes = entry(frames.files[0].parent, "classes.txt")
    return read_classes(classes) if classes else configured


def _from_explain_project(project: ExplainProject, encoding: str, path: Path | None) -> Source:
    sources = project.sources()
    path = path or next(iter(sources))
    frames = open_frames(path).flipped(flip_of(sources[path]))
    file = project.detection_file(sources[path])
    table = read_detections(file, frames, encoding) if file else project.events(sources[path])
    return Source(frames, table, project.models(), list(sources))
