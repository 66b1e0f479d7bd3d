"""Measure named regions for one of a run's events, into regions.csv."""

import zipfile
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.frames import NO_FLIP, Flip
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import MAX_REGIONS, RegionOptions
from napari_yoru_explain.sources.pictures import open_picture
from napari_yoru_explain.store.arrays import DAMAGED_NPZ, read_array
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.locating import PathLike, Whereabouts
from napari_yoru_explain.store.paths import inside
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Row, without_missing
from napari_yoru_explain.store.table import Table
from napari_yoru_explain.studies.plots import regions_figure
from napari_yoru_explain.studies.reopened import ReopenedRun
from napari_yoru_explain.studies.saving import Finding, free_name, locked, read_rows, save_files

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector

TABLE = "regions.csv"
_DEFAULTS = RegionOptions()


@dataclass(frozen=True, kw_only=True)
class RegionRow(Row):
    """One region's cells of regions.csv."""

    schema_version: str = SCHEMA_VERSION
    event_id: str
    frame_index: int
    region: str | None
    area: int
    baseline: str
    reference_score: float
    status: str
    perturbed_score: float | None
    delta: float | None
    delta_per_pixel: float | None
    percentile: float | None
    random_mean: float | None
    random_sd: float | None
    n_random: int
    n_random_lost: int
    mask_file: str
    plot_file: str
    delta_kind: str
    candidate_delta: float | None
    handed_over: bool | None
    baseline_removes: bool | None

    @property
    def text(self) -> str:
        if self.delta is None or self.delta_per_pixel is None:
            return f"{self.region}: not scored ({self.status})."
        kind = "reported Δ" if self.delta_kind == "reported" else "Δ"
        density = f"{1000 * self.delta_per_pixel:.2g} per 1,000 px"
        text = f"{self.region}: {kind} {self.delta:.3g} ({density})"
        if self.percentile is None:
            return f"{text}; no random place has a score."
        scored = self.n_random - self.n_random_lost
        lost = f" ({self.n_random_lost} more lost the detection)" if self.n_random_lost else ""
        return f"{text}; percentile {self.percentile:.0f} of {scored} random places{lost}."


def masks_of(labels: NDArray[Any], names: Sequence[str] = ()) -> dict[str, NDArray[np.bool_]]:
    """A mask for each label above 0. Label 1 takes the first name, label 2 the second."""
    numbers = np.unique(labels[labels > 0]).tolist()
    if len(numbers) > MAX_REGIONS:
        raise bad_data(f"The picture has {len(numbers)} labels, and the limit is {MAX_REGIONS}.")
    masks: dict[str, Any] = {}
    for number in numbers:
        name = (names[number - 1] if number <= len(names) else "") or f"label {number}"
        masks[name] = masks.get(name, False) | (labels == number)
    return masks


def read_masks(
    path: Path, names: Sequence[str] = (), flip: Flip = NO_FLIP
) -> dict[str, NDArray[np.bool_]]:
    """Masks for a run with this flip, from a picture of labels or from those that a run stored.

    A picture was painted over the video as its file holds it, which is how napari shows it.
    """
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        stored, masks = read_array(path, "names"), read_array(path, "masks")
        if stored is None or masks is None or masks.ndim != 3 or stored.shape != masks.shape[:1]:
            raise bad_data(f"{path} holds no arrays names and masks of the same length.")
        own = read_array(path, "flip")  # without one, they are taken to be this run's
        undo = flip if own is None or own.shape != (2,) else Flip(*map(bool, own))
        planes = (flip.picture(undo.picture(mask)) for mask in masks.astype(bool))
        return dict(zip(map(str, stored), planes, strict=True))
    with reading(path, Image.DecompressionBombError, *DAMAGED_NPZ), open_picture(path) as picture:
        labels, pages = np.asarray(picture), getattr(picture, "n_frames", 1)
    if labels.ndim != 2 or pages > 1 or labels.dtype.kind not in "biu":
        raise bad_data(f"{path} is no picture of labels: one plane of whole numbers, 0 for none.")
    return masks_of(flip.picture(labels).astype(np.int64), names)


def measure_steps(
    run: ReopenedRun, event: Event, masks: Mapping[str, ArrayLike], options: RegionOptions
) -> Generator[Progress, None, Finding[RegionRow]]:
    """Masks are in the pixels of the frame that the detector saw, so after any flip."""
    from napari_yoru_explain.methods.regions import region_steps

    frame = run.frame_of(event)
    subject = run.subject_of(event, frame)
    effects = yield from region_steps(run.detector(), frame, subject, masks, options.places)
    chance = np.full((len(effects), options.places), np.nan)
    for line, effect in zip(chance, effects, strict=True):
        line[: len(effect.random_deltas)] = effect.random_deltas
    arrays = {
        "names": np.array(list(masks)),
        "masks": np.array([effect.mask for effect in effects]),
        "flip": np.array(run.header.sources[event.row.video_id].flip),
        "random_deltas": chance,
    }
    warning = _warning(effects[0].baseline_removes, subject.settings.fill_name)
    with locked(run.folder):
        stem = free_name(run.folder, f"regions/{event.event_id}")
        rows = [
            RegionRow(
                event_id=event.event_id,
                frame_index=event.frame_index,
                baseline=subject.settings.baseline_text,
                reference_score=subject.original_score,
                mask_file=f"{stem}.npz",
                plot_file=f"{stem}.png",
                **without_missing(effect.summary()),
            )
            for effect in effects
        ]
        figure = regions_figure(event, frame, run.header, arrays, rows, warning)
        plot = save_files(run.folder, stem, figure, arrays)
        table = Table(inside(run.folder, TABLE), RegionRow.columns())
        table.append(map(table.line, rows))
    return Finding(rows, figure, plot, _text(rows, warning), arrays)


def _warning(baseline_removes: bool | None, fill: str) -> str:
    if baseline_removes is not False:
        return ""
    return (
        f"The fill ({fill}) does not remove this detection even over its whole box, so a small Δ "
        "does not show that a region is unimportant."
    )


def last_measured(folder: Path) -> dict[str, str]:
    """For each event, the sentences of its latest measurement."""
    by_plot: dict[str, list[RegionRow]] = {}
    for row in read_rows(folder, TABLE, RegionRow):
        by_plot.setdefault(row.plot_file, []).append(row)
    return {
        rows[0].event_id: _text(rows, _warning(rows[0].baseline_removes, rows[0].baseline))
        for rows in by_plot.values()
    }


def _text(rows: Sequence[RegionRow], warning: str) -> str:
    return "\n".join(filter(None, [*(row.text for row in rows), warning]))


def measure_regions(
    folder: PathLike,
    masks: Mapping[str, ArrayLike],
    event: str | None = None,
    *,
    places: int = _DEFAULTS.places,
    detector: "Detector | None" = None,
    video: PathLike | Sequence[PathLike] | None = None,
    model: PathLike | None = None,
    allow_network: bool = False,
) -> Finding[RegionRow]:
    """The Δ of each named mask for a run's event, saved in the run.

    Masks have the shape and the flips of the event's maps.
    """
    options = RegionOptions(places=places)
    run = ReopenedRun(folder, Whereabouts.of(video, model, allow_network), detector=detector)
    return finish(measure_steps(run, run.event(event), masks, options))
