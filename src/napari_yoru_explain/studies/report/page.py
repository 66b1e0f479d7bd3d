"""report.html: one file, which asks for nothing else when it is opened."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
from PIL import Image

from napari_yoru_explain.core.errors import reading
from napari_yoru_explain.export.wording import counted
from napari_yoru_explain.sources.kinds import in_natural_order
from napari_yoru_explain.studies.report.analysis import summary_rows
from napari_yoru_explain.studies.report.answers import Answer, notes
from napari_yoru_explain.studies.report.findings import Findings
from napari_yoru_explain.studies.report.gallery import jpeg_bytes
from napari_yoru_explain.studies.report.panels import Panel, in_figure, panel_picture
from napari_yoru_explain.studies.report.record import SCENE
from napari_yoru_explain.studies.report.tables import COLUMNS, UnitRow
from napari_yoru_explain.studies.scene.files import SHEET

_SHEET_SIZE = (1600, 2600)
_MEASURE_WORDS = {
    "score": "Score",
    "animal_delta": "Δ on the animal",
    "surroundings_delta": "Δ around it",
    "difference": "Δ, animal − around",
    "largest_outside_drop": "Largest drop outside",
    "outside_share": "Share of drops outside",
    "animal_lost": "Lost on the animal",
    "surroundings_lost": "Lost around it",
}
_ANALYSES = {
    "animal_vs_surroundings": "Animal against surroundings",
    "fill_vs_fill": "Fill against fill",
    "group_vs_group": "Group against group",
    "mean": "Means",
    "group_mean": "Means of groups",
}


def page(
    found: Findings,
    answers: Sequence[Answer],
    panels: Sequence[Panel],
    units: Sequence[UnitRow],
    methods: str,
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "counted": counted, "base64": _base64}
    script, summary = _resource("report.js"), summary_rows(found.summary)
    unit_ids = in_natural_order({row.unit_id for row in found.rows})
    places = {unit_id: place for place, unit_id in enumerate(unit_ids)}
    cards = sorted(found.gallery.cards, key=lambda card: places[card.rows[0].unit_id])
    letters = [*in_figure(panels), *[""] * len(panels)]
    return environment.from_string(_resource("report.html.jinja")).render(
        found=found,
        record=found.record,
        manifest=found.header.manifest,
        answers=answers,
        notes=notes(found),
        panels=list(zip(letters, panels, map(panel_picture, panels), strict=False)),
        sheet=_scene_sheet(found),
        cards=cards,
        unit_places=places,
        units=sorted(units, key=lambda row: places[row.unit_id]),
        tables={
            title: [row for row in summary if row.analysis == analysis]
            for analysis, title in _ANALYSES.items()
        },
        measure_words=_MEASURE_WORDS,
        definitions=COLUMNS,
        methods=methods.partition("\n")[0],
        style=_resource("report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _resource(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _number(value: Any, form: str = "z.3f") -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def _scene_sheet(found: Findings) -> bytes | None:
    path = found.folder / SCENE / SHEET
    if found.scene is None or not found.scene.n_trials or not path.is_file():
        return None
    with reading(path), Image.open(path) as sheet:
        sheet.thumbnail(_SHEET_SIZE)
        return jpeg_bytes(sheet)
