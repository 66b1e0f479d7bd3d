"""Write a report's files from its finished runs and scene test."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.progress import Progress, between
from napari_yoru_explain.methods.alignment import EXTENT
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.store.arrays import npz_bytes
from napari_yoru_explain.studies.report.analysis import summary_rows, unit_rows
from napari_yoru_explain.studies.report.answers import Answer, answers
from napari_yoru_explain.studies.report.findings import Findings, finding_steps
from napari_yoru_explain.studies.report.methods_text import methods_text
from napari_yoru_explain.studies.report.page import page
from napari_yoru_explain.studies.report.panels import figure_files, figure_legend, panels
from napari_yoru_explain.studies.report.record import PAGE, ReportRecord
from napari_yoru_explain.studies.report.tables import EventRow, SummaryRow, UnitRow, table_files


@dataclass(frozen=True)
class Report:
    """A report that has been written."""

    folder: Path
    answers: list[Answer]
    events: list[EventRow]
    units: list[UnitRow]
    summary: list[SummaryRow]

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    @property
    def text(self) -> str:
        return "\n\n".join(answer.text for answer in self.answers)


def writing_steps(
    folder: Path, record: ReportRecord, frames: Mapping[str, Frames]
) -> Generator[Progress, None, Report]:
    """The page is written last. Only the files of an unfinished report are ever replaced."""
    found = yield from between(0, 0.6, finding_steps(folder, record, frames))
    report = Report(
        folder, answers(found), found.rows, unit_rows(found.rows), summary_rows(found.summary)
    )
    drawn, methods = panels(found), methods_text(found)
    files = table_files(report.events, report.units, report.summary, record.units.columns)
    files |= {"methods.txt": _utf8(methods), "figure.txt": _utf8(f"{figure_legend(drawn)}\n")}
    files["mean_maps.npz"] = _mean_maps(found)
    yield Progress("drawing", 0.6)
    files |= figure_files(drawn)
    yield Progress("drawing", 0.8)
    files[PAGE] = _utf8(page(found, report.answers, drawn, report.units, methods))
    for name, content in files.items():
        with complete_file(folder / name, replace=True) as draft:
            draft.write_bytes(content)
    return report


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _mean_maps(found: Findings) -> bytes:
    """Each array has a plane for each entry of `classes` and `baselines`."""
    means = {(name, fill): one for name, own in found.means.items() for fill, one in own.items()}
    arrays = {
        "classes": np.array([name for name, _ in means], str),
        "baselines": np.array([fill for _, fill in means], str),
        "has_heads": np.array([one.has_heads for one in means.values()], bool),
        "extent": np.array([-EXTENT, -EXTENT, EXTENT, EXTENT]),
    }
    for name in ("mean", "spread", "count", "mean_picture"):
        arrays[name] = np.array([one.arrays[name] for one in means.values()])
    return npz_bytes(arrays)
