"""Open what a report is made from: its sources, and YORU's result files for them."""

import os
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from napari_yoru_explain.core.errors import ExplainError, bad_setting
from napari_yoru_explain.core.settings import SourceOptions
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.runs.agreement import Agreement, agreement
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.image_sets import project_images
from napari_yoru_explain.sources.kinds import in_natural_order, is_video, names_in
from napari_yoru_explain.sources.opening import open_frames, table_beside
from napari_yoru_explain.sources.project import Project
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.sources.yoru_csv import read_detections
from napari_yoru_explain.store.locating import PathLike

AnySources = PathLike | Frames | Sequence[PathLike | Frames]
"""A video, a folder or a project, opened or not, or several of them."""


def videos_in(folder: Path) -> list[Path]:
    """A project's videos, or those that lie in any other folder, without YORU's renderings."""
    if project := Project.at(folder):
        return project.videos()
    names = (name for name in names_in(folder) if is_video(name) and "_render_." not in name)
    return [folder / name for name in in_natural_order(names)]


def open_sources(sources: AnySources, reading: SourceOptions) -> tuple[list[Frames], list[str]]:
    """The frames of each source, and notes. A folder of videos stands for all of them."""
    listed = [sources] if isinstance(sources, str | os.PathLike | Frames) else list(sources)
    if not listed:
        raise bad_setting("A report needs a video, a folder or a project.")
    opened: dict[object, Frames] = {}
    notes = []
    for source in listed:
        if isinstance(source, Frames):
            opened[id(source)] = source
            continue
        path = Path(source)
        videos, project = videos_in(path), Project.at(path)
        if videos and project and project_images(project):
            notes.append(
                f"The labelled images of {path.absolute().name} were used, on which the model may "
                "have been trained. To use the project's videos, give their folder."
            )
            videos = []
        for one in videos or [path]:
            if (key := one.resolve()) not in opened:
                opened[key] = open_frames(one, **reading.model_dump(exclude={"encoding"}))
                opened[key].close()
    return list(opened.values()), notes + [one.note for one in opened.values() if one.note]


def result_files(sources: Sequence[Frames], given: Sequence[PathLike]) -> list[Path | None]:
    """For each source the given file, or else the one that lies beside it, if any."""
    if given and len(given) != len(sources):
        raise bad_setting(
            f"Give --detections once for each of the {len(sources)} sources, in order."
        )
    pairs = zip_longest(sources, given)
    return [Path(file) if file else table_beside(frames) for frames, file in pairs]


def usable_table(
    detector: Detector,
    frames: Frames,
    file: Path | DetectionTable,
    encoding: str,
    *,
    is_given: bool,
) -> tuple[DetectionTable | None, Agreement | None, str]:
    """The file's table, how well the model agrees with it, and a note.

    A file that merely lies beside the source is passed over unless this model made it.
    """
    instead = "So that file was not used, and the model's own detections were sampled."
    try:
        table = read_detections(file, frames, encoding) if isinstance(file, Path) else file
    except ExplainError as error:
        if is_given:
            raise
        return None, None, f"{error} {instead}"
    compared = agreement(detector, frames, table)
    frames.close()
    if compared is None or compared.n_reproduced == compared.n_rows:
        return table, compared, table.note
    if is_given:
        return table, compared, f"{compared.message} {table.note}".strip()
    return None, None, f"{compared.message} {instead}"
