"""Measure named regions for one of a run's events, into regions.csv."""

import zipfile
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_yoru_explain.core.errors import bad_data, reading
from napari_yoru_explain.core.progress import Progress, finish
from napari_yoru_explain.core.settings import MAX_REGIONS, RegionOptions
from napari_yoru_explain.runs.event import DAMAGED_NPZ, Event, read_array
from napari_yoru_explain.runs.schema import typed_columns
from napari_yoru_explain.sources.images import open_picture
from napari_yoru_explain.studies.plots import regions_figure
from napari_yoru_explain.studies.revisit import Finding, Revisit
from napari_yoru_explain.studies.saving import free_name, locked, read_rows, save_files, write_rows

TABLE = "regions.csv"
COLUMNS = typed_columns(
    which="event_id$ frame_index# region$ area# baseline$",
    effect="reference_score status$ perturbed_score delta delta_per_pixel",
    chance="percentile random_mean random_sd n_random# n_random_lost#",
    files="mask_file$ plot_file$",
)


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


def read_masks(path: Path, names: Sequence[str] = ()) -> dict[str, NDArray[np.bool_]]:
    """From a picture of labels as napari saves one, or from the masks that a run has stored."""
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        stored, masks = read_array(path, "names"), read_array(path, "masks")
        if stored is None or masks is None or masks.ndim != 3 or stored.shape != masks.shape[:1]:
            raise bad_data(f"{path} holds no arrays names and masks of the same length.")
        return dict(zip(map(str, stored), masks.astype(bool), strict=True))
    with reading(path, Image.DecompressionBombError, *DAMAGED_NPZ), open_picture(path) as picture:
        labels, pages = np.asarray(picture), getattr(picture, "n_frames", 1)
    if labels.ndim != 2 or pages > 1 or labels.dtype.kind not in "biu":
        raise bad_data(f"{path} is no picture of labels: one plane of whole numbers, 0 for none.")
    return masks_of(labels.astype(np.int64), names)


def measure_steps(
    visit: Revisit, event: Event, masks: Mapping[str, Any], options: RegionOptions
) -> Generator[Progress, None, Finding]:
    """Masks are in the pixels of the frame that the detector saw."""
    from napari_yoru_explain.methods.regions import region_steps

    frame = visit.frame(event)
    subject = visit.subject(event, frame)
    effects = yield from region_steps(visit.detector, frame, subject, masks, options.places)
    chance = np.full((len(effects), options.places), np.nan)
    for line, effect in zip(chance, effects, strict=True):
        line[: len(effect.random_deltas)] = effect.random_deltas
    arrays = {
        "names": np.array(list(masks)),
        "masks": np.array([effect.mask for effect in effects]),
        "random_deltas": chance,
    }
    with locked(visit.folder):
        stem = free_name(visit.folder, f"regions/{event.row['event_id']}")
        shared = {
            "event_id": event.row["event_id"],
            "frame_index": event.frame_index,
            "baseline": subject.settings.baseline_text,
            "reference_score": subject.original_score,
            "mask_file": f"{stem}.npz",
            "plot_file": f"{stem}.png",
        }
        rows = [shared | effect.summary() for effect in effects]
        figure = regions_figure(event, frame, visit.header, arrays, rows)
        earlier = read_rows(visit.folder, TABLE, COLUMNS)
        plot = save_files(visit.folder, stem, figure, arrays)
        write_rows(visit.folder, TABLE, COLUMNS, earlier + rows)
    return Finding(rows, figure, plot, arrays)


def measure_regions(
    folder: Any,
    masks: Mapping[str, Any],
    event: str | None = None,
    *,
    detector: Any = None,
    **options: Any,
) -> Finding:
    """Δ of each named mask for a run's event, saved in the run. Keywords are `RegionOptions`."""
    visit = Revisit(folder, detector=detector)
    return finish(measure_steps(visit, visit.event(event), masks, RegionOptions(**options)))


def region_line(row: Mapping[str, Any]) -> str:
    if not row["delta"] > -np.inf:
        return f"{row['region']}: not scored ({row['status']})."
    density = f"{1000 * row['delta_per_pixel']:.2g} per 1,000 px"
    text = f"{row['region']}: Δ {row['delta']:.3g} ({density})"
    scored = row["n_random"] - row["n_random_lost"]
    if not scored:
        return f"{text}; no random place has a score."
    lost = f" ({row['n_random_lost']} more lost the detection)" if row["n_random_lost"] else ""
    return f"{text}; percentile {row['percentile']:.0f} of {scored} random places{lost}."
