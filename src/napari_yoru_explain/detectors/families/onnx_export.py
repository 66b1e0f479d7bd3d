"""ONNX exports of YOLOv5, YOLOv8 and YOLO11, decoded as YORU's ONNX backend does."""

import ast
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_yoru_explain.core.boxes import Shape
from napari_yoru_explain.core.environment import restored
from napari_yoru_explain.core.errors import ExplainError
from napari_yoru_explain.core.opencv import cv2
from napari_yoru_explain.core.vocabulary import ScoreType
from napari_yoru_explain.detectors.base import Detector, ModelInfo, Prediction
from napari_yoru_explain.detectors.checkpoint import class_names, unsupported
from napari_yoru_explain.detectors.grid import Grid, Suppression, locate_on_grid
from napari_yoru_explain.detectors.heads import objectness_scores
from napari_yoru_explain.detectors.letterbox import Letterbox, corners_from_centres, network_input
from napari_yoru_explain.detectors.network import GridPrediction, NetworkDetector, Outputs

log = logging.getLogger(__name__)

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_TASKS = {
    "obb": "an OBB",
    "segment": "a segmentation",
    "pose": "a pose",
    "classify": "a classification",
}


def load(info: ModelInfo, checkpoint: Any) -> Detector | None:
    return OnnxExport(info) if checkpoint is None else None


class OnnxExport(NetworkDetector):
    runs_in_torch = False

    def __init__(self, info: ModelInfo) -> None:
        with restored(ORT_DISABLE_TELEMETRY="1"):
            import onnxruntime

            onnxruntime.disable_telemetry_events()
        assert info.path is not None
        self.path = info.path
        on_gpu = info.device.startswith("cuda")
        on_gpu = on_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        gpu = ("CUDAExecutionProvider", {"device_id": info.device.partition(":")[2]})
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # From bytes, so that the file cannot make the runtime read other files.
        self.session = onnxruntime.InferenceSession(
            self.path.read_bytes(), options, providers=[gpu] * on_gpu + ["CPUExecutionProvider"]
        )
        self.input = self.session.get_inputs()[0]
        metadata = self.session.get_modelmeta().custom_metadata_map
        self._refuse_other_kinds(metadata)
        self.canvas: Shape = tuple(self.input.shape[2:])
        names = class_names(ast.literal_eval(metadata.get("names", "{}")))
        self.strides, self.slots, classes = self._layout(len(names))
        self.score_types = ("confidence", "cls_prob")
        if self.slots > 1:
            self.score_types = ("confidence", "obj_x_cls", "cls_prob", "obj_prob")
        super().__init__(
            replace(
                info,
                family=f"An ONNX export of {'YOLOv5' if self.slots > 1 else 'YOLOv8 or YOLO11'}",
                backend="onnx",
                class_names=names or {number: str(number) for number in range(classes)},
                input_size=self.canvas,
                device=info.device if on_gpu else "cpu",
            )
        )

    def _refusal(self, kind: str) -> ExplainError:
        return unsupported(self.path, f"it is {kind} export, which YORU would misread; use the .pt")

    def _refuse_other_kinds(self, metadata: dict[str, str]) -> None:
        if "RTDETR" in (metadata.get("head", "") + metadata.get("description", "")).upper().replace(
            "-", ""
        ):
            raise self._refusal("an RT-DETR")
        if kind := _TASKS.get(metadata.get("task", "")):
            raise self._refusal(kind)
        if metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", ""):
            raise self._refusal("an end-to-end")
        shape = self.input.shape
        if len(shape) != 4 or not all(isinstance(side, int) for side in shape[2:]):
            raise unsupported(
                self.path, "its input has no fixed height and width, which YORU needs"
            )
        if self.input.type != "tensor(float)" or shape[1] != 3:
            raise unsupported(self.path, "its input is not three channels of float32, as YORU's is")

    def _layout(self, named: int) -> tuple[Sequence[int], int, int]:
        """Strides, slots in a cell, and classes, provided that YORU's guess at them is right."""
        rows = self.run(torch.full((1, 3, *self.canvas), 114 / 255))
        count, columns = rows.shape if rows.ndim == 2 else (0, 0)
        cells = {strides: sum(map(np.prod, self._shapes(strides))) for strides in _STRIDES}
        layouts = [(s, slots) for s in _STRIDES for slots in (1, 3) if slots * cells[s] == count]
        if not layouts:
            raise self._refusal("an end-to-end, RT-DETR or other non-YOLO")
        strides, slots = layouts[0]
        objectness = columns == named + 5 if named else count > 1.5 * cells[_STRIDES[0]]
        classes = columns - 4 - objectness
        scores = rows[:, 4:]
        if objectness != (slots > 1) or classes != (named or max(classes, 1)):
            raise self._refusal("an OBB, segmentation, pose or other unusual")
        if not ((scores >= 0) & (scores <= 1)).all() or self._operations() & {"Cos", "Sin"}:
            raise self._refusal("an OBB, segmentation or pose")
        return strides, slots, classes

    def _operations(self) -> set[str]:
        import onnx

        return {node.op_type for node in onnx.load_from_string(self.path.read_bytes()).graph.node}

    def _shapes(self, strides: Sequence[int]) -> list[Shape]:
        return [(-(-self.canvas[0] // s), -(-self.canvas[1] // s)) for s in strides]

    def run(self, image: Tensor) -> Tensor:
        """One image's output as rows. An export with a larger fixed batch gets copies of it."""
        batch = self.input.shape[0] if isinstance(self.input.shape[0], int) else 1
        feed = {self.input.name: image.expand(batch, -1, -1, -1).contiguous().numpy()}
        output = self.session.run([self.session.get_outputs()[0].name], feed)[0][0]
        return torch.from_numpy(
            output.T if output.ndim == 2 and len(output) < output.shape[1] else output
        )

    def letterbox(self, frame: Shape) -> Letterbox:
        placed = Letterbox.centred(frame, self.canvas)
        height, width = placed.content.shape
        return replace(placed, pad=((self.canvas[1] - width) / 2, (self.canvas[0] - height) / 2))

    def run_network(self, canvases: Tensor) -> Outputs:
        return [torch.stack([self.run(network_input(one, rgb=True)) for one in canvases.split(1)])]

    def finish(self, outputs: Outputs, letterbox: Letterbox) -> list[Prediction]:
        return [_Prediction(self, letterbox, rows) for rows in outputs[0]]

    def locate(self, row: int) -> dict[str, int]:
        return locate_on_grid(row, self.strides, self._shapes(self.strides), self.slots)

    @cached_property
    def grid(self) -> Grid | None:
        from napari_yoru_explain.detectors.onnx_head import recover_head

        recovered: Any = recover_head(self.path, self.canvas, self.strides, self.slots, self.run)
        if recovered is None:
            log.info("The plain engine is used, because the export's head was not recognised.")
            return None
        options = self.info.options
        suppression = Suppression(options.conf, options.nms_iou, np.inf, clipped=True)
        return Grid(self.letterbox, True, recovered.maps, recovered.head, suppression)


class _Prediction(GridPrediction):
    def __init__(self, model: OnnxExport, letterbox: Letterbox, rows: Tensor) -> None:
        super().__init__(model.info, letterbox, rows)
        self.model = model

    def scores(self, rows: Tensor | slice, score_type: ScoreType) -> Tensor:
        values = self.raw[rows]
        return objectness_scores(values, score_type) if self.model.slots > 1 else values[:, 4:]

    def on_canvas(self, rows: Tensor) -> Tensor:
        return corners_from_centres(self.raw[rows])

    def reported(self) -> tuple[Tensor, Tensor]:
        options = self.info.options
        scores, classes = self.scores(slice(None), "confidence").max(1)
        rows = (scores > options.conf).nonzero()[:, 0]
        boxes = self.outlines(rows, classes[rows])
        shift = classes[rows, None] * (max(self.letterbox.frame) + 1)
        rects = torch.cat([boxes[:, :2] + shift, boxes[:, 2:] - boxes[:, :2]], 1)
        kept = cv2.dnn.NMSBoxes(
            rects.tolist(), scores[rows].tolist(), options.conf, options.nms_iou
        )
        rows = rows[np.array(kept, np.int64).ravel()]
        return rows, classes[rows]

    def locate(self, row: int) -> dict[str, int]:
        return self.model.locate(row)
