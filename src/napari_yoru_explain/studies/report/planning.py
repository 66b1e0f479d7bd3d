"""From what is asked to a report's folder, whose runs hold the sample and have no maps yet."""

import hashlib
import math
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from napari_yoru_explain.core.baselines import FILLS
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.files import sha256
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.progress import Progress, part_of
from napari_yoru_explain.core.settings import Filter, ReportOptions, Settings
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.export.wording import counted, duration
from napari_yoru_explain.runs.running import Run
from napari_yoru_explain.runs.speed import FAST_SHARE, Speed
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.kinds import REPORT_RECORD, is_report
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.header import Header, SourceRecord, dated_name, now
from napari_yoru_explain.store.paths import refuse_occupied
from napari_yoru_explain.studies.orientations import (
    Head,
    Orientation,
    Orientations,
    head_steps,
    read_orientations,
)
from napari_yoru_explain.studies.report.fills import TRIED_PER_CLASS, best_fills, control_steps
from napari_yoru_explain.studies.report.inputs import usable_table
from napari_yoru_explain.studies.report.record import ORIENTATIONS, ReportRecord
from napari_yoru_explain.studies.report.scorecards import labels_to_score
from napari_yoru_explain.studies.sampling import (
    Pool,
    frames_to_search,
    parts_by_unit,
    sample_steps,
    wanted_classes,
)
from napari_yoru_explain.studies.saving import write_rows
from napari_yoru_explain.studies.scene.sampling import source_id
from napari_yoru_explain.studies.units import Units, assign_units, image_names

_LEAST_PER_UNIT, _LEAST_PER_CLASS = 3, 8
_PASSES_AROUND_A_MAP = 12  # the reference, the controls, the audit and the files
_PASSES_PER_MOVED_ANIMAL = 35
_SECONDS_OF_DRAWING = 10


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a report is asked for."""

    detector: Detector
    sources: Sequence[Frames]
    files: Sequence[Path | DetectionTable | None]
    """YORU's result file for each source, or its content."""
    options: ReportOptions
    wanted: Filter
    are_files_given: bool = False
    units_table: Path | None = None
    orientations_table: Path | None = None
    heads: Sequence[Head] = ()
    encoding: str = "utf-8"
    notes: Sequence[str] = field(default_factory=list)

    @cached_property
    def frames(self) -> dict[str, Frames]:
        return {source_id(place): frames for place, frames in enumerate(self.sources)}

    @cached_property
    def records(self) -> list[SourceRecord]:
        return [SourceRecord.of(frames, name) for name, frames in self.frames.items()]

    @cached_property
    def units(self) -> Units:
        images, each = image_names(self.frames), self.options.each_image
        return assign_units(self.records, images, self.units_table, self.encoding, each_image=each)

    @cached_property
    def _frames_by_unit(self) -> list[int]:
        parts = parts_by_unit([Pool(*source) for source in self.frames.items()], self.units)
        return [sum(len(part.numbers) for part in own) for own in parts.values()]

    @property
    def per_unit(self) -> int:
        enough = math.ceil(_LEAST_PER_CLASS / len(self._frames_by_unit))
        return self.options.per_unit or max(_LEAST_PER_UNIT, enough)

    @property
    def _n_classes(self) -> int:
        """Two is a guess for a model that lists none."""
        names = self.detector.info.class_names
        return len(wanted_classes(self.wanted, names, are_unlisted=not names)) or 2

    @property
    def settings(self) -> Settings:
        """The page has its own pictures, so the runs save no previews."""
        shared = self.options.model_dump(include={"seed", "patch_fraction", "context_scale"})
        return Settings(**shared, previews=False)

    @property
    def tables(self) -> dict[str, str]:
        paths = filter(None, (self.units_table, self.orientations_table))
        return {path.name: sha256(path) for path in paths}

    @cached_property
    def key(self) -> str:
        manifest = Header.new(self.detector, self.settings).manifest
        asked = [manifest.model, *self.records, self.options, self.wanted, self.units]
        files = list(map(_content_id, self.files))
        rest = [self.tables, files, self.heads, manifest.software]
        text = json_text([*(one.model_dump() for one in asked), *rest])
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

    def with_table(self, frames: Frames, table: DetectionTable) -> "Plan":
        """With this table in place of the file that lies beside those frames."""
        pairs = zip(self.sources, self.files, strict=True)
        return replace(self, files=[table if one is frames else file for one, file in pairs])

    def folder(self, out: Path | None, runs: Path) -> Path:
        """`out`, or a new folder among the runs, unless this report was begun there before."""
        begun = [out] if out else [file.parent for file in runs.glob(f"*/{REPORT_RECORD}")]
        for folder in filter(is_report, begun):
            with suppress(ExplainError):
                record = ReportRecord.read(folder)
                if record.key == self.key and record.finished is None:
                    return folder.absolute()
        new = out or runs / dated_name("report")
        refuse_occupied(new)
        return new.absolute()

    def forecast(self) -> str:
        """How much work it is at most, and how long that takes at the speed of a first frame."""
        options, n_classes = self.options, self._n_classes
        n_fills = len(options.fills.split(",")) if options.fills else 2
        n_maps = n_fills * n_classes * sum(min(n, self.per_unit) for n in self._frames_by_unit)
        speed = Speed.measured(self.detector, _first_readable(self.sources))
        along_a_side = 2 * options.context_scale / options.patch_fraction - 1
        patches = along_a_side**2 * (FAST_SHARE if speed.has_fast_engine else 1)
        search = frames_to_search(options, self.per_unit)
        tables = [labels_to_score(frames, self.encoding) for frames in self.sources]
        passes = (
            n_maps * (patches + _PASSES_AROUND_A_MAP)
            + sum(min(n, search) for n in self._frames_by_unit) * (None in self.files)
            + n_classes * TRIED_PER_CLASS * (len(FILLS) + 1)
            + options.scene_animals * _PASSES_PER_MOVED_ANIMAL
            + sum(2 * len(labels.labelled) for labels in tables if labels is not None)
        )
        seconds = passes * speed.seconds_per_pass + _SECONDS_OF_DRAWING
        scene = " and the scene test" if options.scene_animals else ""
        return (
            f"This will take about {duration(seconds)} in one process, for up to "
            f"{counted(n_maps, 'map')} of {counted(len(self._frames_by_unit), 'unit')}{scene}. "
            "It can be cancelled, and resumed later."
        )

    def steps(self, folder: Path) -> Generator[Progress, None, tuple[ReportRecord, list[Run]]]:
        """Sample, choose the fills and make the folder. Nothing is written before the end."""
        notes, pools, details = list(self.notes), [], {}
        for (name, frames), file in zip(self.frames.items(), self.files, strict=True):
            yield Progress("reading detections", 0)
            table, details[name] = None, self.units.cells(name)
            if file is not None:
                table, compared, note = usable_table(
                    self.detector, frames, file, self.encoding, is_given=self.are_files_given
                )
                details[name]["detections_file"] = compared and compared._asdict()
                notes.append(note)
            pools.append(Pool(name, frames, table))
        options = self.options
        sampling = sample_steps(
            self.detector, pools, self.units, self.per_unit, options, self.wanted, options.seed
        )
        sample = yield from part_of(sampling, "sampling", 0, 2)
        if not len(sample):
            of_class = f" of {self.wanted.class_name}" if self.wanted.class_name else ""
            raise bad_data(
                f"No detection{of_class} was found, so there is nothing to "
                "report on. Check the model and the flips, or search more frames (--search)."
            )
        targets = [(self.frames[name], *one) for name, own in sample.targets.items() for one in own]
        controlling = control_steps(self.detector, targets, self.settings)
        controls = yield from part_of(controlling, "choosing fills", 1, 2)
        fills = options.fills.split(",") if options.fills else best_fills(controls)

        runs = [Run(self.detector, self.settings.with_fill(fill)) for fill in fills]
        for run in runs:
            for name, frames in self.frames.items():
                if run.describe_source(frames, **details[name]).source_id != name:
                    raise bad_data(f"{frames.name} is given twice.")
                run.add(frames, sample.targets[name])
        given = yield from self._orientations(runs[0], pools)
        record = ReportRecord(
            key=self.key,
            created=now(),
            options=options,
            wanted=self.wanted.model_dump(exclude_defaults=True),
            classes=list(sample.n_full),
            per_unit=self.per_unit,
            units=self.units,
            tables=self.tables,
            n_from_files=sum(pool.table is not None for pool in pools),
            n_searched=sample.n_searched,
            n_heads=len(self.heads),
            encoding=self.encoding,
            controls=controls,
            fills=fills,
            notes=list(dict.fromkeys(filter(None, [*notes, *sample.notes, *given.notes]))),
        )
        refuse_occupied(folder)
        for run, place in zip(runs, record.run_folders(folder).values(), strict=True):
            run.save_in(place)
        if given.by_event:
            write_rows(folder, ORIENTATIONS, Orientation, list(given.by_event.values()))
        record.write(folder)
        return record, runs

    def _orientations(
        self, run: Run, pools: Sequence[Pool]
    ) -> Generator[Progress, None, Orientations]:
        """The table's, and for other events those that a clicked head gives."""
        given, requests = Orientations(), run.pending
        if self.orientations_table is not None:
            detections = {request.event_id: request.detection for request in requests}
            given = read_orientations(self.orientations_table, detections, self.encoding)
        if not self.heads:
            return given
        following = head_steps(self.detector, self.heads, self.records, pools, requests)
        followed = yield from part_of(following, "following heads", 99, 100)
        by_event = {**followed.by_event, **given.by_event}
        return Orientations(by_event, [*given.notes, *followed.notes])


def _content_id(file: Path | DetectionTable | None) -> str | None:
    if isinstance(file, DetectionTable):
        return hashlib.sha256(file.rows.tobytes()).hexdigest()
    return None if file is None else sha256(file)


def _first_readable(sources: Sequence[Frames]) -> Frame:
    """A damaged first image must not stop a report that sampling would pass it over in."""
    errors = []
    for frames in sources:
        for index in range(min(len(frames), 10)):
            try:
                return frames[index]
            except ExplainError as error:
                errors.append(error)
            finally:
                frames.close()
    raise errors[0]
