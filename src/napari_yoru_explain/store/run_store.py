"""What a run was asked for and what has become of each event, in memory and in its folder."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, bad_data
from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.store.event import Event, State
from napari_yoru_explain.store.header import Counts, Header, now
from napari_yoru_explain.store.reading import SavedRun, open_run
from napari_yoru_explain.store.rows import Request
from napari_yoru_explain.store.writing import RunFolder, RunGoneError

_MANIFEST_SECONDS = 2  # between two updates of its counts while a run goes on


class RunStore:
    """Each request has one id and one `State`. Asking twice for the same thing gives the same id.

    Between `open` and `close` the store holds its folder's lock. Without a folder, or when
    writing fails, events stay in memory until `save_in` gives them one.
    """

    def __init__(self, header: Header) -> None:
        self.header = header
        self.requests: dict[str, Request] = {}
        self.events: dict[str, Event] = {}
        self.unsaved: set[str] = set()
        """The ids of the events that are only in memory."""
        self.folder: RunFolder | None = None
        self._ids: dict[object, str] = {}
        self._last_number = 0
        self._rows: dict[str, bool] = {}
        """The ids in results.csv, each with whether perturbations.csv has rows for it."""
        self._saved_requests = -1
        self._next_manifest = 0.0
        self._is_in_order = True

    @classmethod
    def of(cls, saved: SavedRun) -> "RunStore":
        """The store of a run that was stopped, to go on with it."""
        if not saved.header.is_ours:
            raise bad_data(f"{saved.folder} was written by another program, and is not added to.")
        store = cls(saved.header)
        store.folder = RunFolder(saved.folder, saved.header.manifest.run_id)
        store.folder.lock()  # to say at once if another process is at work on it
        store.folder.unlock()
        store._adopt(saved.with_maps_checked())
        return store

    def state(self, event_id: str) -> State:
        return self.events[event_id].state if event_id in self.events else State.PENDING

    @property
    def unfinished(self) -> list[Request]:
        """The requests that resuming would work on."""
        return [one for name, one in self.requests.items() if not self.state(name).is_final]

    @property
    def is_in_place(self) -> bool:
        """False if the run's folder has been renamed or removed, or another has taken its name."""
        if self.folder is None:
            return True
        try:
            return (
                read_json(self.folder.path / "manifest.json").get("uid") == self.header.manifest.uid
            )
        except ExplainError:
            return False

    def ask(self, request: Request) -> Request:
        """Give the request an id: a new one, unless the same thing was asked for before."""
        if request.identity not in self._ids:
            self._register(replace(request, event_id=f"ev-{self._last_number + 1:04}"))
        return self.requests[self._ids[request.identity]]

    def _register(self, request: Request) -> None:
        self.requests[request.event_id] = request
        self._ids.setdefault(request.identity, request.event_id)
        self._last_number = max(self._last_number, int(request.event_id.removeprefix("ev-")))

    def _adopt(self, saved: SavedRun) -> None:
        """Take over what the folder holds, and keep what is only in memory."""
        for request in saved.requests:
            if self.requests.get(request.event_id, request).identity != request.identity:
                raise ExplainError(
                    ErrorCode.OUTPUT_FAILED, f"Another process has added to {saved.folder}."
                )
            self._register(self.requests.get(request.event_id, request))
        for name, record in saved.header.sources.items():
            if name not in self.header.sources:
                self.header = self.header.with_source(record)
        on_disk = {event.event_id: event for event in saved.events}
        # An event that has lost its map keeps its row and its patches until it is made again.
        self._rows = {name: event.row.status == "ok" for name, event in on_disk.items()}
        self.unsaved -= {name for name, event in on_disk.items() if event.ok}
        self.events = on_disk | {name: self.events[name] for name in self.unsaved}

    def save_in(self, path: Path) -> None:
        """Give the run a new folder, and write all that it has. The folder's name is its id."""
        folder = RunFolder.create(path, path.absolute().name)
        kept = [self.events[name] for name in self.requests if name in self.events]
        self.folder, self.header = folder, self.header.but(run_id=folder.run_id)
        self._rows, self._saved_requests = {}, -1
        self.unsaved = set(self.events)
        try:
            self.log("The run is created.")
            folder.save_config(self.header, ())  # a folder with a manifest must have one
            self._save_header()
            for event in kept:
                if isinstance(event.content, Path) and not event.content.is_file():
                    del self.events[event.event_id]  # it has gone with the run's earlier folder
                    self.unsaved.remove(event.event_id)
                elif isinstance(event.preview, Path) and not event.preview.is_file():
                    self.keep(replace(event, preview=None))
                else:
                    self.keep(event)
            if kept or not self.requests:
                self.header = self.header.but(status=self.status, finished=now())
            self._save_header()
        finally:
            folder.unlock()

    def open(self) -> None:
        """Lock the folder, and catch up with whatever others have done to it."""
        self.header = self.header.but(status="running", finished=None)
        if self.folder is None:
            return
        if not self.is_in_place:
            raise RunGoneError.at(self.folder.path)
        self.folder.lock()
        try:
            if not self.folder.is_as_left:
                self._catch_up(self.folder)
            self._save_header()
            for name in [name for name in self.requests if name in self.unsaved]:
                self.keep(self.events[name])
        except BaseException:
            self.folder.unlock()
            raise

    def _catch_up(self, folder: RunFolder) -> None:
        saved = open_run(folder.path).with_maps_checked()
        self._adopt(saved)
        self._saved_requests = -1
        # This also drops a row that was cut off, and the patches of an event that got no row.
        folder.results.rewrite(keep=lambda name: name in self._rows)
        folder.perturbations.rewrite(keep=lambda name: self._rows.get(name, False))

    def keep(self, event: Event, lines: Sequence[bytes] | None = None) -> Event:
        """Record the event in place of any earlier one of its id. Returns it as it is kept."""
        name = event.event_id
        self.events[name] = event
        self.unsaved.add(name)
        if self.folder is None:
            return event
        if self._saved_requests != len(self.requests):
            self._save_header()
        if self._rows.get(name):
            self.folder.perturbations.rewrite(keep=lambda other: other != name)
        is_last = _number(name) >= _number(next(reversed(self._rows), name))
        self.events[name] = self.folder.add(event, lines, has_row=name in self._rows)
        self.unsaved.remove(name)
        self._rows[name] = event.ok
        self._is_in_order &= is_last
        self.log(
            f"{name}, frame {event.frame_index}: {event.row.status}. {event.row.message or ''}"
        )
        if time.monotonic() >= self._next_manifest:
            with suppress(ExplainError):  # the rows are what counts, and `close` tries again
                self._save_header()
        return self.events[name]

    @property
    def status(self) -> str:
        """What the manifest says of the run if it stops now."""
        states = {self.state(name) for name in self.requests}
        if states & {State.PENDING, State.CANCELLED, State.MAP_MISSING}:
            return "cancelled"
        return "failed" if State.FAULT in states else "completed"

    def write_out(self) -> None:
        """Bring the tables up to date, with the events in the order of their ids."""
        if self.folder is not None:
            self.folder.flush()
            if not self._is_in_order:
                self.folder.perturbations.sort(list(self.requests))
                self.folder.results.sort(list(self.requests))
                self._rows = {name: self._rows[name] for name in sorted(self._rows, key=_number)}
                self._is_in_order = True

    def close(self, status: str) -> None:
        self.header = self.header.but(status=status, finished=now())
        self._count()
        if self.folder is not None:
            try:
                self.log(f"The run is {status}." if status != "failed" else "The run has failed.")
                self._save_header()
            finally:
                self.folder.unlock()

    def log(self, message: str) -> None:
        if self.folder is not None:
            self.folder.log(message)

    def _count(self) -> None:
        rows = [event.row for event in self.events.values()]
        statuses = Counter(row.status for row in rows)
        codes = Counter(row.error_code for row in rows if row.error_code)
        if self.header.manifest.identity_check.status == "failed":
            codes[ErrorCode.IDENTITY_CHECK_FAILED.value] = 1
        counts = Counts(
            requested=len(self.requests),
            ok=statuses["ok"],
            failed=statuses["failed"],
            cancelled=statuses["cancelled"],
            cached=sum(row.cached_from is not None for row in rows),
        )
        self.header = self.header.but(events=counts, error_codes=dict(codes))

    def _save_header(self) -> None:
        """The manifest goes first, since the requests refer to its sources."""
        assert self.folder is not None
        self._count()
        self.folder.save_manifest(self.header)
        if self._saved_requests != len(self.requests):
            self.folder.save_config(self.header, self.requests.values())
            self._saved_requests = len(self.requests)
        self._next_manifest = time.monotonic() + _MANIFEST_SECONDS


def _number(event_id: str) -> tuple[int, str]:
    """Sorts ev-9999 before ev-10000."""
    return len(event_id), event_id
