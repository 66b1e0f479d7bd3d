"""The Find tab: a whole video's detections as a timeline and a table, and explaining many."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QComboBox, QLabel, QLineEdit, QSpinBox

from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.settings import Filter
from napari_yoru_explain.runs.palette import class_colour
from napari_yoru_explain.runs.selection import parse_frames
from napari_yoru_explain.runs.wording import counted, duration
from napari_yoru_explain.viewer import keys, scopes
from napari_yoru_explain.viewer.explainer import Explainer
from napari_yoru_explain.viewer.listing import STATUSES, Listing
from napari_yoru_explain.viewer.panels.parts import Panel, label, row, shrinkable, tip
from napari_yoru_explain.viewer.panels.table import DetectionsView
from napari_yoru_explain.viewer.panels.timeline import Timeline
from napari_yoru_explain.viewer.scopes import Plan
from napari_yoru_explain.viewer.session import Session

_CALM_MS = 200
_LEGEND = 8


def _choice(purpose: str, *items: str) -> QComboBox:
    box = shrinkable(QComboBox(toolTip=tip(purpose)))
    box.addItems(items)
    return box


def _entry(name: str, placeholder: str, width: int) -> QLineEdit:
    purpose = tip(Filter.model_fields[name].description or "")
    return QLineEdit(placeholderText=placeholder, toolTip=purpose, maximumWidth=width)


class FindPanel(Panel):
    def __init__(self, session: Session, explainer: Explainer) -> None:
        super().__init__(session)
        self.explainer, self.plan = explainer, Plan([])
        self.origin = _choice("Where the boxes come from.")
        self.load = self.button(
            "Load CSV…", "Show the detections of a YORU result file.", self._ask_file
        )
        self.frames = QLineEdit(
            placeholderText="all",
            toolTip=tip("Frames to detect on, explain or export, as in 0,5,10-20."),
        )
        self.every = QSpinBox(
            prefix="every ",
            minimum=1,
            maximum=10**6,
            toolTip=tip("Take every Nth frame of each range."),
        )
        self.detect = self.button(
            "Detect", "Run the model over these frames.", lambda: session.detect(self._frames())
        )
        self.timeline, self.table = Timeline(session), DetectionsView(session)
        self.table.setToolTip(tip(keys.HELP))
        self.legend = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.classes = _choice("Only this class.", "class")
        self.status = _choice("Only this status.", "status", "unexplained", *STATUSES[1:])
        self.limits = {
            "min_confidence": _entry("min_confidence", "from", 46),
            "max_confidence": _entry("max_confidence", "to", 46),
            "track": _entry("track", "track", 46),
        }
        self.scope = _choice(
            "What to explain. Frames and filters apply to the last two.", *scopes.SCOPES
        )
        self.explain, self.estimate = (
            self.button("Explain", "Explain all of these.", self._start),
            label(),
        )
        self.lay_out(
            row(QLabel("Boxes"), self.origin, self.load),
            row(QLabel("Frames"), self.frames, self.every, self.detect),
            self.timeline,
            self.legend,
            row(self.classes, *self.limits.values(), self.status),
            self.table,
            row(self.scope, self.explain),
            self.estimate,
            stretch={self.timeline: 1, self.table: 2},
        )
        self._list_soon, self._plan_soon = self._timer(self._relist), self._timer(self._make_plan)
        session.wanted_rows, session.chosen_frames = self._rows, self._typed_frames
        session.listed.connect(self._on_listed)
        for signal in (session.changed, session.settings_changed, session.jobs.ended):
            signal.connect(self._on_changed)
        self.origin.activated.connect(self.guarded(self._choose_origin))
        for box in (self.classes, self.status):
            box.activated.connect(self.guarded(self.refresh))
        for entry in self.limits.values():
            entry.editingFinished.connect(self.guarded(self.refresh))
        for edited in (
            self.frames.textChanged,
            self.every.valueChanged,
            self.scope.currentIndexChanged,
            self.table.selectionModel().selectionChanged,
        ):
            edited.connect(self._on_changed)

    def _timer(self, action: Callable[[], None]) -> QTimer:
        timer = QTimer(self, singleShot=True, interval=_CALM_MS)
        timer.timeout.connect(self.guarded(action))
        return timer

    def showEvent(self, event: Any) -> None:
        self.session.jobs.attempt(self.refresh)

    def _on_listed(self) -> None:
        if self.isVisible() and not self._list_soon.isActive():
            self._list_soon.start()

    def _on_changed(self, *_: object) -> None:
        if self.isVisible():
            self._plan_soon.start()

    def _frames(self) -> list[int]:
        count = len(self.session.need_scene().frames)
        return parse_frames(self.frames.text().strip() or None, count, self.every.value())

    def _typed_frames(self) -> list[int] | None:
        return self._frames() if self.frames.text().strip() else None

    def _rows(self, listing: Listing) -> NDArray[np.intp]:
        return self._filter()(listing)

    def _filter(self) -> Callable[[Listing], NDArray[np.intp]]:
        """The filters as they are set now, for use on any thread."""
        typed = {
            name: text for name, entry in self.limits.items() if (text := entry.text().strip())
        }
        name = self.classes.currentText() if self.classes.currentIndex() > 0 else None
        status = STATUSES[self.status.currentIndex() - 1] if self.status.currentIndex() else None

        def rows(listing: Listing) -> NDArray[np.intp]:
            known = name in {*map(listing.table.class_name, listing.table.class_names)}
            return listing.passing(Filter(class_name=name if known else None, **typed), status)

        return rows

    def _relist(self) -> None:
        if self.session.scene is None:
            self.refresh()
        else:
            self.session.jobs.latest("list", self.session.lister(), self.refresh)

    def refresh(self, listing: Listing | None = None) -> None:
        scene = self.session.scene
        self.origin.clear()
        self._on_changed()
        if scene is None:
            self.table.rows.show(None, np.zeros(0, int))
            self.timeline.show_rows(None, np.zeros(0, int))
            return
        searched = f"model, on {counted(int(scene.searched.sum()), 'frame')}"
        self.origin.addItems([searched, *([] if scene.file is None else [scene.file.name])])
        self.origin.setCurrentIndex(int(scene.use_file))
        listing = listing or self.session.lister()()
        names = {
            number: listing.table.class_name(number) for number in sorted(listing.table.class_names)
        }
        if [*names.values()] != [self.classes.itemText(i) for i in range(1, self.classes.count())]:
            chosen = self.classes.currentText()
            self.classes.clear()
            self.classes.addItems(["class", *names.values()])
            self.classes.setCurrentText(chosen)
        rows = self._rows(listing)
        self.table.rows.show(listing, rows)
        columns = {
            name: listing.table.rows[name][rows] for name in ("frame", "confidence", "class_id")
        }
        self.timeline.show_rows(columns, listing.explained_frames)
        dots = (
            f'<font color="{class_colour(n)}">■</font>&nbsp;{html.escape(names[n])}'
            for n in list(names)[:_LEGEND]
        )
        self.legend.setText(
            f"{' &nbsp;'.join(dots)} &nbsp; {len(rows):,} of {len(listing.table):,}"
        )

    def _ask_file(self) -> None:
        self.ask("YORU's detections", self.session.load_table, "Tables (*.csv *.txt *.tsv)")

    def _choose_origin(self) -> None:
        scene = self.session.need_scene()
        scene.set_file(scene.file, use=self.origin.currentIndex() == 1)

    def _planner(self) -> Callable[[], Plan]:
        """Following an animal through a long video takes a while, so it is done in a worker."""
        scene, scope = self.session.scene, self.scope.currentIndex()
        if scene is None:
            return lambda: Plan([])
        index, selected = scene.index, scene.selected
        if scope == 2:
            shown, chosen = self.table.rows.listing, self.table.chosen_rows()
            return lambda: Plan(scopes.TableRows(shown.table, chosen) if shown else [])
        if scope == 1:
            return lambda: Plan([(index, one) for one in scene.boxes(index)])
        frames = partial(
            parse_frames, self.frames.text().strip() or None, len(scene.frames), self.every.value()
        )
        if scope == 3:
            lister, rows = self.session.lister(), self._filter()
            return lambda: scopes.over_frames(scene, lister().table, rows(lister()), frames())
        if selected is None:
            return lambda: Plan([], note="Click a detection first.")
        if scope == 0:
            return lambda: Plan([(index, selected)])
        return lambda: scopes.over_animal(scene, index, selected, frames())

    def _make_plan(self) -> None:
        planner = self._planner()

        def plan() -> Plan:
            try:
                return planner()
            except ExplainError as error:  # the user is still typing
                return Plan([], note=str(error))

        self.session.jobs.latest("plan", plan, self._show_plan)

    def _show_plan(self, plan: Plan) -> None:
        self.plan, count, text = plan, len(plan.targets), plan.note
        self.explain.setEnabled(bool(count or plan.unsearched))
        self.explain.setText("Detect first" if plan.unsearched else f"Explain {count:,}")
        if plan.unsearched:
            text = (
                f"To count them, the model must look at {counted(len(plan.unsearched), 'frame')}."
            )
        elif count:
            try:
                seconds = self.explainer.seconds(plan.targets)
                time = "" if seconds is None else f", about {duration(seconds)}"
                text = f"{counted(count, 'detection')}{time}. {text}"
            except ExplainError as error:
                text = str(error)
        self.estimate.setText(text.strip())

    def _start(self) -> None:
        """Planned again, in case the count that is shown has just gone stale."""

        def start(plan: Plan) -> None:
            self._show_plan(plan)
            if plan.unsearched:
                self.session.detect(plan.unsearched)
            elif plan.targets:
                self.explainer.explain(plan.targets)

        self.session.jobs.latest("start", self._planner(), start)
