"""YORU's own detector, in a child process of the Python that YORU is installed in."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import torch

from napari_yoru_explain.core.errors import ErrorCode, ExplainError, cause
from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.core.settings import DetectorOptions
from napari_yoru_explain.detectors.base import ModelInfo
from napari_yoru_explain.detectors.black_box import BlackBox
from napari_yoru_explain.detectors.checkpoint import class_names

LOAD_SECONDS = 300.0
FRAME_SECONDS = 120.0
_LIBRARIES = ("torch", "torchvision", "ultralytics", "onnxruntime", "cv2")


class YoruCannotLoad(ExplainError):
    """YORU started, but has no way to run this model."""


class Yoru:
    """Call it with a frame for YORU's detections. After a failure the next call starts it again."""

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.process: subprocess.Popen[bytes] | None = None
        self.hello: dict[str, Any] = {}
        self._start()

    @property
    def name(self) -> str:
        return f"YORU {self.hello['entry']} in {self.info.options.yoru_dir}"

    @property
    def device(self) -> str:
        """Where it really runs, which need not be where it was asked to."""
        device = self.hello["device"] or "unknown"
        return {"cuda": "cuda:0", "mps:0": "mps"}.get(device, device)

    @property
    def options(self) -> DetectorOptions:
        """The options, with the thresholds that it really uses."""
        conf, nms_iou = self.hello["thresholds"]
        return self.info.options.but(conf=conf, nms_iou=nms_iou)

    @property
    def same_software(self) -> bool:
        """Whether the device, and every library that both sides loaded, are the same."""
        theirs = self.hello["versions"]
        shared = [name for name in theirs if name in sys.modules]
        same = all(theirs[name] == sys.modules[name].__version__ for name in shared)
        return bool(shared) and same and self.device == self.info.device

    def _start(self) -> None:
        options = self.info.options
        assert options.yoru_python is not None
        environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        environment |= {"YOLO_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1"}
        environment |= dict.fromkeys(("YOLO_AUTOINSTALL", "YOLOv5_AUTOINSTALL"), "false")
        environment |= {"YORU_YOLOV5_RGB": str(int(options.rgb_input))}
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [options.yoru_python.absolute(), Path(__file__).with_name("bridge_child.py")],
                cwd=options.yoru_dir,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.output,
            )
        except OSError as error:
            self.output.close()
            raise self._failure(
                f"cannot be started with {options.yoru_python}: {cause(error)}"
            ) from error
        self._stop = weakref.finalize(self, _stop, self.process, self.output)
        request = {
            "model": str(self.info.path),
            "backend": self.info.backend,
            "conf": options.conf,
            "iou": options.nms_iou,
            "device": self.info.device,
            "rgb_input": options.rgb_input and self.info.backend == "yolov5",
            "threads": torch.get_num_threads(),
            "libraries": _LIBRARIES,
        }
        self.hello = self._ask(request, b"", LOAD_SECONDS)
        if "refusal" in self.hello:
            self.close()
            reason = cause(Exception(self.hello["refusal"]))
            raise YoruCannotLoad(
                ErrorCode.MODEL_LOAD_FAILED, f"{self.name} cannot load this model ({reason})."
            )

    def __call__(self, frame: Frame) -> Any:
        if self.process is None:
            self._start()
        return self._ask(frame.shape[:2], frame.tobytes(), FRAME_SECONDS)

    def _ask(self, request: Any, payload: bytes, seconds: float) -> Any:
        lines: list[bytes] = []

        def exchange(process: Any) -> None:
            with suppress(OSError, ValueError):
                process.stdin.write(json.dumps(request).encode() + b"\n" + payload)
                process.stdin.flush()
                while (line := process.stdout.readline()) and not line.startswith((b"{", b"[")):
                    pass  # printed while Python started, before the child took its output
                lines.append(line)

        waiting = threading.Thread(target=exchange, args=[self.process], daemon=True)
        waiting.start()
        waiting.join(seconds)
        with suppress(IndexError, ValueError):
            return json.loads(lines[0])
        reason = f"gave no answer in {seconds:g} s"
        if not waiting.is_alive():
            self.output.seek(max(self.output.seek(0, os.SEEK_END) - 2000, 0))
            printed = self.output.read().decode(errors="replace").strip().splitlines()
            reason = f"stopped ({printed[-1][:300] if printed else 'it printed nothing'})"
        self.close()
        raise self._failure(reason)

    def _failure(self, reason: str) -> ExplainError:
        return ExplainError(
            ErrorCode.MODEL_LOAD_FAILED, f"YORU in {self.info.options.yoru_dir} {reason}."
        )

    def close(self) -> None:
        self._stop()
        self.process = None


def _stop(process: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
    process.kill()
    process.wait()
    for stream in filter(None, (process.stdin, process.stdout, output)):
        with suppress(OSError):
            stream.close()


def yoru_black_box(info: ModelInfo, backend: str = "") -> BlackBox:
    """`backend` is YORU's name for the code that runs this model."""
    yoru = Yoru(replace(info, backend=backend))
    described = replace(
        info,
        family=f"YORU {yoru.hello['entry']} as a black box",
        class_names=class_names(yoru.hello["names"]),
        channel_order="BGR",
        options=yoru.options,
        device=yoru.device,
        precision="unknown",
    )
    return BlackBox(described, yoru)
