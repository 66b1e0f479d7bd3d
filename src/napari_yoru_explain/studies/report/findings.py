"""All that a report's folder holds, read back. Every file of the report is a view of this."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.vocabulary import DELTA_TITLES, DeltaKind
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.studies.means import MeanMap
from napari_yoru_explain.studies.orientations import Orientation
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.report.analysis import Summary, event_row, grouped, summarise
from napari_yoru_explain.studies.report.gallery import Gallery
from napari_yoru_explain.studies.report.record import ORIENTATIONS, SCENE, ReportRecord
from napari_yoru_explain.studies.report.scene_results import SceneResults
from napari_yoru_explain.studies.report.scorecards import SavedScorecard, saved_scorecards
from napari_yoru_explain.studies.report.tables import EventRow
from napari_yoru_explain.studies.saving import read_rows


class Mean(NamedTuple):
    arrays: Mapping[str, Any]
    n_maps: int
    has_heads: bool
    direction_text: str


@dataclass(frozen=True)
class Findings:
    folder: Path
    record: ReportRecord
    headers: dict[str, Header]
    events: dict[str, list[Event]]
    """These two are by fill."""
    rows: list[EventRow]
    summary: Summary
    scene: SceneResults | None
    means: dict[str, dict[str, Mean]]
    """By class, and then by fill. One without any map is absent."""
    gallery: Gallery
    scorecards: list[SavedScorecard]

    @property
    def header(self) -> Header:
        return self.headers[self.record.fills[0]]

    @property
    def classes(self) -> list[str]:
        """Those that were sampled."""
        return sorted({row.behavior_class for row in self.rows})

    @property
    def delta_kind(self) -> DeltaKind:
        return "redetect" if self.header.settings.identity_mode == "redetect" else "reported"

    @property
    def delta_title(self) -> str:
        return DELTA_TITLES[self.delta_kind]

    @property
    def n_units(self) -> int:
        return len({row.unit_id for row in self.rows})

    @property
    def n_detections(self) -> int:
        return len({row.event_id for row in self.rows})

    @property
    def n_failed(self) -> int:
        return sum(row.status != "ok" for row in self.rows)

    @property
    def patch_counts(self) -> tuple[int, int]:
        """How many patches have no score, and how many there are."""
        made = [event for own in self.events.values() for event in own if event.ok]
        return sum(one.n_lost for one in made), sum(one.row.n_perturbations or 0 for one in made)

    def maps_of(self, name: str, fill: str) -> list[EventRow]:
        wanted = name, fill, "ok"
        return [
            row for row in self.rows if (row.behavior_class, row.baseline, row.status) == wanted
        ]


def finding_steps(
    folder: Path, record: ReportRecord, frames: Mapping[str, Frames]
) -> Generator[Progress, None, Findings]:
    """Each frame is read once, and only one unit's sums are held at a time."""
    places = record.run_folders(folder)
    runs = {fill: ReopenedRun(place, frames=frames) for fill, place in places.items()}
    events = {(fill, one.event_id): one for fill, run in runs.items() for one in run.saved.events}
    rows: list[EventRow] = []
    for (fill, _), event in events.items():
        yield Progress("statistics", 0.2 * len(rows) / len(events))
        rows.append(event_row(event, fill, runs[fill].header, record.units))

    made = [row for row in rows if row.status == "ok"]
    given = {one.event_id: one for one in read_rows(folder, ORIENTATIONS, Orientation)}
    sums = {
        key: MeanMap([events[row.baseline, row.event_id] for row in own], given)
        for key, own in grouped(made, lambda row: (row.behavior_class, row.baseline)).items()
    }
    detections = grouped(sorted(made, key=lambda row: row.unit_id), lambda row: row.event_id)
    gallery, source = Gallery(list(detections), len(runs)), None
    for done, own in enumerate(detections.values()):
        yield Progress("mean maps", 0.2 + 0.8 * done / len(detections))
        maps = [events[row.baseline, row.event_id] for row in own]
        if source not in (None, maps[0].row.video_id):
            frames[source].close()
        source, frame = maps[0].row.video_id, runs[own[0].baseline].frame_of(maps[0])
        for row, event in zip(own, maps, strict=True):
            sums[row.behavior_class, row.baseline].add(row.unit_id, event, frame)
        gallery.add(own, maps, frame)
    for one in frames.values():
        one.close()
    means: dict[str, dict[str, Mean]] = defaultdict(dict)
    for (name, fill), mean in sums.items():
        has_heads = mean.n_directed > 0
        means[name][fill] = Mean(mean.arrays(), mean.n_maps, has_heads, mean.direction_text)

    summary, scene = summarise(rows, record.units.columns), None
    if record.options.scene_animals:
        only = record.classes[0] if "class_name" in record.wanted else None
        scene = SceneResults.read(folder / SCENE, record.units, only)
        summary |= scene.summary
    headers = {fill: run.header for fill, run in runs.items()}
    by_fill = {fill: run.saved.events for fill, run in runs.items()}
    cards = list(saved_scorecards(folder, frames))
    return Findings(
        folder, record, headers, by_fill, rows, summary, scene, dict(means), gallery, cards
    )
