"""Long videos, large tables and large runs, made from the real flies."""

from dataclasses import replace

import av
import numpy as np

from benchmarks.measuring import V5, VIDEO
from napari_yoru_explain import Run, Settings, load_detector, open_frames, read_detections
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.export.exports import write_table
from napari_yoru_explain.sources.table import DetectionTable
from napari_yoru_explain.store.event import Event
from tests.support.shared import DATA

ANTS = DATA / "yoru_csv" / "movie01_ants-group_trophallaxis_YORU.csv"


def resized_video(path, shape, count=300):
    """With x264's usual keyframe every 250 frames."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.cctx.height, stream.cctx.width = shape
        for frame in open_frames(VIDEO)[:count]:
            picture = av.VideoFrame.from_ndarray(cv2.resize(frame, shape[::-1]), "bgr24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path


def looped_video(source, path, times):
    with av.open(path, "w") as container:
        for turn in range(times):
            with av.open(source) as once:
                own = once.streams.video[0]
                stream = stream if turn else container.add_stream_from_template(own)  # noqa: F821
                for packet in filter(lambda packet: packet.size, once.demux(own)):
                    packet.pts += turn * own.duration
                    packet.dts += turn * own.duration
                    packet.stream = stream
                    container.mux(packet)
    return path


def fitted_table(source, video, times=1):
    """Written beside the video, with the boxes scaled to it. Copies are shifted in time."""
    table, frames = read_detections(source), open_frames(video)
    rows = np.tile(table.rows, times)
    shifts = np.arange(times).repeat(len(table)) * (len(frames) // times)
    rows["frame"] = (rows["frame"] + shifts) % len(frames)
    rows["box"] *= np.tile(frames.shape[::-1] / rows["box"][:, 2:].max(0), 2)
    table = DetectionTable(table.name, rows, table.class_names)
    write_table(video.with_suffix(".csv"), table, frames)
    return table


def large_run(video, table, count, folder):
    """One real map, saved again for the first detection on each of so many frames."""
    detector, frames = load_detector(V5), open_frames(video)
    one = Run(
        detector,
        Settings(
            skip_nms=True,
            previews=False,
            patch_size=frames.shape[0] // 15,
            stride=frames.shape[0] // 30,
        ),
    )
    one.add(frames, [(0, detector.detect(frames[0])[0])])
    (real,) = one.finish()
    run = Run(detector, one.header.settings)
    firsts = np.unique(table.frames, return_index=True)[1][:count]
    requests = run.add(frames, [table[row] for row in firsts])
    run.save_in(folder)
    for request in requests:
        run.store.keep(Event(replace(real.row, **request.cells()), real.content))
    run.finish()
    return folder
