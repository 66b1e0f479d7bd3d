"""The report's scorecards: one for each source that has labels."""

from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from napari_yoru_explain.core.errors import reading
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.opening import labels_of
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.studies.improving.reviewing import assess_steps, save_assessment
from napari_yoru_explain.studies.improving.scorecard import ALL, ScoreRow, limit_of, score_lines
from napari_yoru_explain.studies.saving import read_rows


class SavedScorecard(NamedTuple):
    source: str
    most_telling: ScoreRow
    """All classes together, on the validation frames if there are any."""
    lines: list[str]
    limit: str
    picture: bytes


def labels_to_score(frames: Frames, encoding: str) -> DetectionTable | None:
    labels = labels_of(frames, encoding)
    return labels if labels is not None and labels.labelled else None


def _home(folder: Path, source_id: str) -> Path:
    return inside(folder, f"scorecards/{source_id}")


def _number_in(home: Path) -> str | None:
    """That of a complete scorecard. The list of mistakes is written last."""
    table = next(home.glob("mistakes/mistakes-*.csv"), None)
    return None if table is None else table.stem.rpartition("-")[2]


def scoring_steps(
    folder: Path, detector: Detector, sources: Mapping[str, Frames], encoding: str
) -> Generator[Progress, None, None]:
    for source_id, frames in sources.items():
        home = _home(folder, source_id)
        if _number_in(home) is None and (labels := labels_to_score(frames, encoding)) is not None:
            found = yield from assess_steps([detector], frames, labels, Settings())
            home.mkdir(parents=True, exist_ok=True)
            save_assessment(home, found)


def saved_scorecards(folder: Path, sources: Mapping[str, Frames]) -> Iterator[SavedScorecard]:
    for source_id, frames in sources.items():
        home = _home(folder, source_id)
        if (number := _number_in(home)) is not None:
            scores = read_rows(home, f"mistakes/scorecard-{number}.csv", ScoreRow, "split")
            plot = inside(home, f"mistakes/scorecard-{number}.png")
            with reading(plot):
                picture = plot.read_bytes()
            whole = next(row for row in scores if row.behavior_class == ALL)
            yield SavedScorecard(frames.name, whole, score_lines(scores), limit_of(scores), picture)
