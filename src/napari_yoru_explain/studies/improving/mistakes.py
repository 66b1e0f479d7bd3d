"""A model's mistakes on labelled frames, each counted once, by the kinds of the TIDE analysis."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from napari_yoru_explain.core.boxes import Box
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.progress import Progress
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.sources.frames import Frames
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.header import model_label
from napari_yoru_explain.studies.improving.faint import with_threshold

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector, Prediction

Kind = Literal["wrong_class", "poorly_placed", "duplicate", "background", "missed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
BACKGROUND_IOU = 0.1
"""A detection that overlaps no label by this much lies on the background."""
NO_CLASS = -1
"""The number of a label's class that the model does not have."""
_FAINT = 0.01


class Mistake(NamedTuple):
    kind: Kind
    frame_index: int
    target: Detection
    """What to explain: the label that was missed, or the detection that is wrong."""
    severity: float
    """The wrong detection's confidence; for a miss, one minus the best candidate's. NaN for a miss
    that has no candidate, and those come first."""
    reason: str
    iou: float
    """With the label that it concerns; for a miss, with the detection that overlaps it most."""
    label: Detection | None = None


class Judged(NamedTuple):
    """A detection that has a label of its own or not, or a label that has a detection or not."""

    frame_index: int
    box: Detection
    is_right: bool


class Pairing(NamedTuple):
    """The class of a label and the class that it was reported as. Either may be absent."""

    frame_index: int
    label_class: str | None
    reported_class: str | None


@dataclass(frozen=True, eq=False)
class Review:
    """All that comparing one model with the labels has shown."""

    model_name: str
    threshold: float
    faint_threshold: float
    splits: dict[int, str] = field(default_factory=dict)
    """For each labelled frame: train, val, test, or nothing."""
    mistakes: list[Mistake] = field(default_factory=list)
    """Worst first."""
    labels: list[Judged] = field(default_factory=list)
    detections: list[Judged] = field(default_factory=list)
    faint_detections: list[Judged] = field(default_factory=list)
    """Those of the model with its threshold lowered to `faint_threshold`."""
    pairings: list[Pairing] = field(default_factory=list)

    @property
    def has_faint_detections(self) -> bool:
        return self.faint_threshold <= _FAINT

    @property
    def class_names(self) -> list[str]:
        boxes = (*self.labels, *self.detections, *self.faint_detections)
        return sorted({one.box.class_name for one in boxes})


def review_steps(
    detector: "Detector",
    frames: Frames,
    labels: DetectionTable,
    settings: Settings,
    *,
    faint: bool = False,
) -> Generator[Progress, None, Review]:
    """An image without a label file has not been labelled, and is left out.

    With `faint`, the model is also run with a low threshold, for the curves of a scorecard.
    """
    info, classes = detector.info, _classes_of_model(detector, labels)
    lowered = with_threshold(detector, _FAINT) if faint else detector
    name = model_label(info.path.parts) if info.path else info.family
    review = Review(name, info.options.conf, lowered.info.options.conf)
    for done, index in enumerate(labels.labelled):
        yield Progress("comparing with the labels", done / len(labels.labelled))
        frame, review.splits[index] = frames[index], frames.split_of(index)
        (prediction,) = detector.predict([frame])
        wanted = []
        for label in labels.on_frame(index):
            class_id, class_name = classes[label.class_id]
            label = label.flipped(frames.flip, frames.shape_of(index))
            wanted.append(replace(label, class_id=class_id, class_name=class_name))
        _judge_frame(review, detector, prediction, index, wanted, settings)
        nearly = prediction.detections if lowered is detector else lowered.detect(frame)
        for one, place in _matched(nearly, wanted, settings.iou_threshold):
            review.faint_detections.append(Judged(index, one, place is not None))
    review.mistakes.sort(key=lambda one: -2 if math.isnan(one.severity) else -one.severity)
    return review


def _classes_of_model(detector: "Detector", labels: DetectionTable) -> dict[int, tuple[int, str]]:
    """The model's number and name for each class of the labels, found by its name."""
    from napari_yoru_explain.methods.candidates import in_classes_of

    info, classes = detector.info, {}
    for class_id in {*labels.class_names, *labels.rows["class_id"].tolist()}:
        label = Detection(Box(0, 0, 1, 1), math.nan, class_id, labels.class_name(class_id))
        try:
            number = in_classes_of(label, info.class_names).class_id
            classes[class_id] = number, info.class_name(number)
        except ExplainError:
            classes[class_id] = NO_CLASS, label.class_name
    if {number for number, _ in classes.values()} == {NO_CLASS}:
        raise bad_data(
            f"The labels' classes ({', '.join(map(labels.class_name, sorted(classes)))}) are not "
            f"the model's ({', '.join(info.class_names.values())})."
        )
    return classes


def _matched(
    detections: Sequence[Detection], labels: Sequence[Detection], enough: float
) -> Iterator[tuple[Detection, int | None]]:
    """Each detection with the place of its label, if any. The most confident chooses first."""
    free = list(range(len(labels)))
    for one in sorted(detections, key=lambda one: -one.confidence):
        fitting = {p: one.iou(labels[p]) for p in free if labels[p].class_id == one.class_id}
        best = max(fitting, key=fitting.__getitem__, default=None)
        if best is not None and fitting[best] >= enough:
            free.remove(best)
            yield one, best
        else:
            yield one, None


def _judge_frame(
    review: Review,
    detector: "Detector",
    prediction: "Prediction",
    index: int,
    labels: Sequence[Detection],
    settings: Settings,
) -> None:
    """A label that a wrong detection lies on is that detection's mistake, and is not missed too."""
    pairs = list(_matched(prediction.detections, labels, settings.iou_threshold))
    reported_as = {place: one.class_name for one, place in pairs if place is not None}
    free = set(range(len(labels))) - set(reported_as)
    review.detections.extend(Judged(index, one, place is not None) for one, place in pairs)
    review.labels.extend(Judged(index, one, place not in free) for place, one in enumerate(labels))
    missed = set(free)
    for one in (one for one, own in pairs if own is None):
        kind, place, reason = _kind_of(one, labels, free, settings.iou_threshold)
        label = None if place is None else labels[place]
        missed.discard(place)
        overlap = max(map(one.iou, labels), default=0.0) if label is None else one.iou(label)
        review.mistakes.append(Mistake(kind, index, one, one.confidence, reason, overlap, label))
        is_on_it = kind == "wrong_class" and overlap >= settings.iou_threshold
        if place is not None and is_on_it and place not in reported_as:
            reported_as[place] = one.class_name
        else:
            review.pairings.append(Pairing(index, None, one.class_name))
    for place, label in enumerate(labels):
        review.pairings.append(Pairing(index, label.class_name, reported_as.get(place)))
        if place in missed:
            severity, reason = _why_missed(detector, prediction, label, settings)
            overlap = max(map(label.iou, prediction.detections), default=0.0)
            review.mistakes.append(
                Mistake("missed", index, label, severity, reason, overlap, label)
            )


def _why_missed(
    detector: "Detector", prediction: "Prediction", label: Detection, settings: Settings
) -> tuple[float, str]:
    """The miss's severity, and what became of its best candidate."""
    from napari_yoru_explain.methods.subject import seek

    if label.class_id == NO_CLASS:
        return math.nan, f"The model has no class {label.class_name}."
    try:
        candidate, _, reason = seek(detector, prediction, label, settings)
    except ExplainError as error:
        return math.nan, str(error)
    return 1 - candidate.confidence, reason


def _kind_of(
    found: Detection, labels: Sequence[Detection], free: set[int], enough: float
) -> tuple[Kind, int | None, str]:
    """What is wrong with a detection that has no label of its own, and which label it concerns."""
    overlaps = [found.iou(label) for label in labels]
    near = [place for place, overlap in enumerate(overlaps) if overlap >= BACKGROUND_IOU]
    if not near:
        return "background", None, "No label lies there."

    def fit(place: int) -> tuple[bool, bool, float]:
        is_on_it = overlaps[place] >= enough
        return is_on_it, is_on_it and labels[place].class_id == found.class_id, overlaps[place]

    place = max(near, key=fit)
    label, (is_on_it, is_duplicate, overlap) = labels[place], fit(place)
    if is_duplicate:
        return "duplicate", place, "Another detection of this class has the label there."
    if label.class_id == found.class_id:
        reason = f"It overlaps its label by {overlap:.2f}, and {enough:g} is needed."
        return "poorly_placed", place, reason
    reason = f"The label there is {label.label}."
    if place not in free:
        reason += " The model reports that class too."
    if not is_on_it:
        reason += f" It overlaps the label by only {overlap:.2f}."
    return "wrong_class", place, reason
