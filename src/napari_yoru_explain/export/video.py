"""One animal's maps laid over its video."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from napari_yoru_explain.core.boxes import Rect
from napari_yoru_explain.core.detections import Detection
from napari_yoru_explain.core.frames import Frame, padded, shape_of
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.same_animal import on_next_frame
from napari_yoru_explain.export.lettering import colour_strip, paragraph
from napari_yoru_explain.export.palette import TARGET, rgb_of
from napari_yoru_explain.export.pictures import map_name, map_picture
from napari_yoru_explain.export.wording import kind_shown, legend
from napari_yoru_explain.sources.video_writing import video_writer
from napari_yoru_explain.store.event import Event
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.store.locating import RunSource

_LONGEST_GAP = 30  # frames without its map over which an animal without a track id is followed


def one_animal(events: Sequence[Event], start: Event) -> dict[int, Event]:
    """By frame, the maps of the animal that `start` shows. Maps are never blended.

    Without a track id, a map is taken only if its box continues the last one beyond doubt.
    """
    if start.row.track_id is not None:
        own = [event for event in events if event.row.track_id == start.row.track_id]
        of_its_class = [one for one in own if one.row.class_id == start.row.class_id]
        return {event.frame_index: event for event in (*own, *of_its_class, start)}
    by_frame: dict[int, list[Event]] = {start.frame_index: []}
    for event in events:
        by_frame.setdefault(event.frame_index, []).append(event)
    frames, shown = sorted(by_frame), {start.frame_index: start}
    place = frames.index(start.frame_index)
    for onwards in (frames[place + 1 :], frames[:place][::-1]):
        last, before = start, _boxes(by_frame[start.frame_index]) or [start.detection]
        for count, index in enumerate(onwards):
            is_next = count == 0 or onwards[count - 1] == last.frame_index
            if not is_next and abs(index - last.frame_index) > _LONGEST_GAP:
                break
            after = _boxes(by_frame[index])
            found = on_next_frame(last.detection, before, after)
            is_adjacent = abs(index - last.frame_index) == 1
            if found is not None and (is_adjacent or found.class_id == last.row.class_id):
                last = shown[index] = by_frame[index][after.index(found)]
                before = after
            else:  # the others go on, and must not be taken for it when they reach its place
                before = [last.detection, *after]
    return shown


def _boxes(events: Sequence[Event]) -> list[Detection]:
    return [event.detection for event in events]


def write_video(
    path: Path,
    source: RunSource,
    numbers: Sequence[int],
    shown: dict[int, Event],
    header: Header,
    wanted_map: str | None,
    limit: float,
    speed: float,
) -> Generator[float, None, None]:
    """Yields the share of the frames that is written."""
    frames = source.frames
    height, width = frames.shape
    size = max(width // 55, 9)
    names = {index: map_name(event, wanted_map) for index, event in shown.items()}
    labels = {index: _label(event, names[index], header) for index, event in shown.items()}
    strips = {
        label: colour_strip(names[index], limit, label, width, size)[..., ::-1]
        for label, index in {label: index for index, label in labels.items()}.items()
    }
    room = max(map(len, strips.values())) + 2 * len(paragraph("", width, size))
    strip = next(iter(strips.values()))
    with video_writer(path, (height + room, width), (frames.fps or 5) * speed) as add:
        for done, index in enumerate(numbers):
            if (event := shown.get(index)) is None:
                picture, text = frames[index], f"Frame {index}: no map of this animal"
            else:
                picture = _overlaid(source.frame_of(event), event, names[index], limit)
                strip, text = strips[labels[index]], f"Frame {index}: {event.detection.label}"
            text += "" if speed == 1 else f" ({speed:g}× speed)"
            below = np.vstack([strip, paragraph(text, width, size, centred=True)])[:room]
            below = np.pad(below, ((0, room - len(below)), (0, 0), (0, 0)), constant_values=255)
            add(np.vstack([padded(picture, (height, width)), below]))
            yield done / len(numbers)


def _label(event: Event, name: str, header: Header) -> str:
    kind = kind_shown(event.delta_kind, name)
    parts = [legend(header.settings, kind), header.model_name]
    if kind != event.delta_kind:
        parts.append("hatched: hand-overs")
    if event.row.baseline_removes is False:
        parts.append("this fill does not remove the detection")
    if event.row.noop_delta:
        parts.append("the noop control failed")
    return "; ".join(parts)


def _overlaid(frame: Frame, event: Event, name: str, limit: float) -> Frame:
    rects, view = event.array("patch_xyxy"), Rect(0, 0, *shape_of(frame)[::-1])
    if rects is not None:
        view = Rect(*rects[:, :2].min(0).tolist(), *rects[:, 2:].max(0).tolist())
    picture = frame.copy()
    picture[view.slices] = map_picture(event, name, frame, view, limit)[..., ::-1]
    corners = np.rint(event.detection.outline.corners()).astype(np.int32)
    cv2.polylines(picture, [corners], True, rgb_of(TARGET)[::-1], 2)
    return picture
