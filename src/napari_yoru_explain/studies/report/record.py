"""report.json: what was asked for, and what was decided before any map was made."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_yoru_explain.core.errors import bad_data
from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.settings import ReportOptions
from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.sources.kinds import REPORT_RECORD
from napari_yoru_explain.store import layouts
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.header import Record
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.store.rows import SCHEMA_VERSION
from napari_yoru_explain.studies.units import Units

PAGE, RUNS, SCENE, ORIENTATIONS = "report.html", "runs", "scene", "orientations.csv"


class FillControl(Record):
    """How often a fill removed a detection of one class when it hid the whole box."""

    fill: str
    behavior_class: str
    n_tried: int
    n_removed: int


class ReportRecord(Record):
    schema_version: str = SCHEMA_VERSION
    kind: str = "yoru-explain-report"
    key: str
    """It is equal for two reports that were asked for in the same way."""
    created: str
    finished: str | None = None
    options: ReportOptions
    wanted: dict[str, Any]
    """The fields of the `Filter` that were set."""
    classes: list[str]
    """Those that were sought, whether any were found or not."""
    per_unit: int
    units: Units
    tables: dict[str, str]
    """The SHA-256 of each of the user's tables, by its file's name."""
    n_from_files: int
    """The sources that were sampled from YORU's result files."""
    n_searched: int
    n_heads: int
    encoding: str = "utf-8"
    controls: list[FillControl]
    fills: list[str]
    notes: list[str]

    @classmethod
    def read(cls, folder: Path) -> "ReportRecord":
        path = folder / REPORT_RECORD
        content = read_json(path)
        layouts.refuse_other_versions(content, folder)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise bad_data(f"{path} is damaged: {where} is missing or wrong.") from error

    def write(self, folder: Path) -> None:
        with complete_file(folder / REPORT_RECORD, replace=True) as draft:
            text = json_text(self.model_dump(), indent=1)
            draft.write_bytes(text.encode(errors="backslashreplace"))

    def run_folders(self, folder: Path) -> dict[str, Path]:
        """Each fill's run."""
        return {fill: inside(folder, f"{RUNS}/{fill.replace(' ', '_')}") for fill in self.fills}
