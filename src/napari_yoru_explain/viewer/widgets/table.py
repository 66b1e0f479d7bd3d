"""The tables of detections and of bouts. Their cells are made only as they are shown."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSizePolicy, QTableView

from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.viewer.state.bouts import BOUT
from napari_yoru_explain.viewer.state.listing import STATUSES, Listing
from napari_yoru_explain.viewer.widgets.panel import Link


class _Model(QAbstractTableModel):
    headings: tuple[str, ...]

    def columnCount(self, parent: Any = None) -> int:
        return len(self.headings)

    def headerData(
        self, section: int, orientation: Any, role: Any = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        shown = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.headings[section] if shown else None


def _cell(value: float | int) -> str:
    """What is missing is NaN, or a negative whole number."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}"
    return "" if value < 0 else str(value)


class Rows(_Model):
    headings = ("Frame", "Class", "Conf.", "Track", "Status", "Max Δ")

    def __init__(self) -> None:
        super().__init__()
        self.listing: Listing | None = None
        self.order: NDArray[np.intp] = np.zeros(0, int)
        self._sorting = 0, False

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def data(self, index: Any, role: Any = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or self.listing is None:
            return None
        column = index.column()
        value = self._column(column)[self.order[index.row()]].item()
        if column in (1, 4):
            return self.listing.table.class_name(value) if column == 1 else STATUSES[value]
        return _cell(value)

    def _column(self, column: int) -> NDArray[Any]:
        assert self.listing is not None
        if column < 4:
            return self.listing.table.rows[("frame", "class_id", "confidence", "track_id")[column]]
        return self.listing.status if column == 4 else self.listing.drop

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = max(column, 0), order == Qt.SortOrder.DescendingOrder
        self.show(self.listing, np.sort(self.order))

    def show(self, listing: Listing | None, rows: NDArray[np.intp]) -> None:
        """What is missing comes last either way. If only results changed, the selection stays."""
        before, self.listing = self.listing, listing
        column, descending = self._sorting
        if listing is not None and self._sorting != (0, False):
            keys = self._column(column)[rows]
            rows = rows[np.argsort(-keys if descending else keys, kind="stable")]
        if (
            before
            and listing
            and len(before.table) == len(listing.table)
            and np.array_equal(rows, self.order)
        ):
            self.dataChanged.emit(
                self.index(0, 0), self.index(len(rows) - 1, len(self.headings) - 1)
            )
        else:
            self.beginResetModel()
            self.order = rows
            self.endResetModel()

    def place(self, row: int) -> tuple[int, Detection]:
        assert self.listing is not None
        return self.listing.table[self.order[row]]


class BoutRows(_Model):
    headings = ("Start", "Class", "Frames", "Lowest", "Track")

    def __init__(self) -> None:
        super().__init__()
        self.bouts = np.zeros(0, BOUT)
        self._class_name: Callable[[int], str] = str
        self._sorting = 0, False

    def rowCount(self, parent: Any = None) -> int:
        return len(self.bouts)

    def data(self, index: Any, role: Any = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.bouts[index.row()][index.column()].item()
        return self._class_name(value) if index.column() == 1 else _cell(value)

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = max(column, 0), order == Qt.SortOrder.DescendingOrder
        self.show(self.bouts, self._class_name)

    def show(self, bouts: NDArray[Any], class_name: Callable[[int], str]) -> None:
        column, descending = self._sorting
        keys = bouts[(BOUT.names or ())[column]]
        self.beginResetModel()
        self.bouts = bouts[np.argsort(-keys if descending else keys, kind="stable")]
        self._class_name = class_name
        self.endResetModel()


class CompactView(QTableView):
    """Its second column holds the class, and takes the room that is left."""

    def __init__(self, rows: QAbstractTableModel) -> None:
        super().__init__()
        self.setModel(rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setMinimumHeight(110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        header = self.horizontalHeader()
        header.setHighlightSections(False)  # it would ask about every row
        header.setMinimumSectionSize(30)
        header.setDefaultSectionSize(50)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.setSortingEnabled(True)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)


class DetectionsView(CompactView):
    def __init__(self, link: Link) -> None:
        rows = Rows()
        super().__init__(rows)
        self.dock_state, self.rows = link.actions.state, rows
        self.selectionModel().currentRowChanged.connect(self._go)
        self.clicked.connect(self._go)

    def _go(self, index: Any, *_: object) -> None:
        scene = self.dock_state.scene
        if scene is not None and index.isValid():
            frame, detection = self.rows.place(index.row())
            if frame < len(scene.frames):
                scene.select(detection, frame)

    def chosen_rows(self) -> NDArray[np.intp]:
        """Their numbers in the listing, in the order of frames."""
        spans = self.selectionModel().selection()
        parts = [self.rows.order[span.top() : span.bottom() + 1] for span in spans]
        return np.unique(np.concatenate([np.zeros(0, int), *parts]))
