"""The model and the sources of a saved run, for going on with it or measuring more."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.detectors.base import Detector
from napari_yoru_explain.detectors.loading import choose_device, load_detector
from napari_yoru_explain.store.locating import PathLike, RunSource, Whereabouts, find_model
from napari_yoru_explain.store.reading import SavedRun
from napari_yoru_explain.store.rows import Request


def detector_of(
    run: SavedRun,
    where: Whereabouts,
    given: Detector | None = None,
    *,
    device: str | None = None,
    yoru_python: PathLike | None = None,
    yoru_dir: PathLike | None = None,
) -> Detector:
    """The run's model with the run's options: the given one if it is that, or else loaded."""
    model = run.header.model
    if given is not None:
        if difference := model.difference_from(given.info):
            raise bad_data(f"{run.folder} was made with {difference}.")
        return given
    if device is None:
        device = "auto"
        with suppress(ExplainError):  # the run may come from a machine with other devices
            device = choose_device(model.options.but(device=model.device or "auto").device)
    options = model.options.but(
        device=device,
        black_box=model.backend == "black_box",
        yoru_python=yoru_python,
        yoru_dir=yoru_dir,
    )
    return load_detector(find_model(run, where), options)


def sources_to_resume(
    run: SavedRun, requests: Sequence[Request], where: Whereabouts
) -> Iterator[RunSource]:
    """The sources that these requests need, each recorded at the place where it was found."""
    for source_id in dict.fromkeys(request.video_id for request in requests):
        source = RunSource.find(run, source_id, where)
        own = [request for request in requests if request.video_id == source_id]
        if source.record.kind == "images" and any(one.image_name is None for one in own):
            _refuse_renumbered(run, source)
        yield RunSource(source.record.but(path=str(source.frames.path)), source.frames)


def _refuse_renumbered(run: SavedRun, source: RunSource) -> None:
    """Requests of schema 0.2.0 know their images only by number."""
    events = [event for event in run.finished() if event.row.video_id == source.record.source_id]
    is_same = len(source.frames) == source.record.n_frames
    if not is_same or any(source.number_of(event) != event.frame_index for event in events):
        raise bad_data(f"{source.frames.path} has gained or lost images since the run began.")
