"""What a run says about itself: its settings, and the records of manifest.json."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict

from napari_yoru_explain.core.files import QUICK_ID_METHOD, quick_id
from napari_yoru_explain.core.frames import Flip
from napari_yoru_explain.core.settings import DetectorOptions, Settings, SourceOptions
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.sources.frames import Decoding, Frames
from napari_yoru_explain.store.rows import SCHEMA_VERSION

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector, ModelInfo

PROGRAM = "napari-yoru-explain"
RESULT_OPTIONS = ("conf", "nms_iou", "rgb_input")
"""The options of a model that change what it reports."""
_PACKAGES = (PROGRAM, "torch", "torchvision", "ultralytics", "onnxruntime", "opencv-python")


class Record(BaseModel):
    """Part of a JSON file. Keys that are not known here are kept."""

    model_config = ConfigDict(
        frozen=True, extra="allow", coerce_numbers_to_str=True, protected_namespaces=()
    )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class ModelRecord(Record):
    model_id: str = "mdl-001"
    weights: str | None = None
    relative_path: str | None = None
    sha256: str | None = None
    backend: str | None = None
    class_names: Any = None
    input_size: Any = None
    conf_thresh: float = DetectorOptions().conf
    iou_thresh: float = DetectorOptions().nms_iou
    rgb_input: bool = False
    channel_order: str | None = None
    device: str | None = None
    precision: str | None = None

    @property
    def options(self) -> DetectorOptions:
        """Without the YORU installation, since a file must not choose a program to run."""
        return DetectorOptions(
            conf=self.conf_thresh, nms_iou=self.iou_thresh, rgb_input=self.rgb_input
        )

    def difference_from(self, info: "ModelInfo") -> str:
        """How a loaded model differs from this one, in words. Empty if it gives the same scores."""
        if info.sha256 != self.sha256:
            return "another model"
        own, theirs = self.options.model_dump(), info.options.model_dump()
        other = [name for name in RESULT_OPTIONS if own[name] != theirs[name]]
        if (info.backend == "black_box") != (self.backend == "black_box"):
            return "the model run in another way: as a black box, or not as one"
        return " and ".join(f"{name} {own[name]} (not {theirs[name]})" for name in other)


class SourceRecord(Record):
    source_id: str
    name: str | None = None
    kind: str | None = None
    """`video`, `image`, `images` or `layer`."""
    path: str | None = None
    relative_path: str | None = None
    size: int | None = None
    quick_id: str | None = None
    quick_id_method: str | None = None
    sha256: str | None = None
    """A run of schema 0.2.0 knows its video by this."""
    n_frames: int | None = None
    frame_shape: Any = None
    v_flip: bool = False
    h_flip: bool = False
    follow_colour_tags: bool = False
    scale_to_8_bit: bool = False
    conversion: str | None = None
    unit_id: str | None = None
    image_units: dict[str, str] | None = None
    """The units of those of its images that have their own, by name."""
    detections_file: Any = None
    """How well the model found the boxes of YORU's file again, if they came from one."""

    @classmethod
    def of(cls, frames: Frames, source_id: str) -> "SourceRecord":
        file = frames.path if frames.kind != "layer" and frames.path else None
        file = file if file is not None and file.is_file() else None
        is_one_image = frames.kind == "images" and file is not None and len(frames) == 1
        return cls(
            source_id=source_id,
            name=frames.name,
            kind="image" if is_one_image else frames.kind,
            path=frames.path and str(frames.path),
            size=file and file.stat().st_size,
            quick_id=file and quick_id(file),
            quick_id_method=file and QUICK_ID_METHOD,
            n_frames=len(frames),
            frame_shape=list(frames.shape),
            v_flip=frames.flip.vertical,
            h_flip=frames.flip.horizontal,
            follow_colour_tags=frames.decoding.follow_colour_tags,
            scale_to_8_bit=frames.decoding.scale_to_8_bit,
            conversion=frames.conversion,
        )

    def reads_like(self, other: "SourceRecord") -> bool:
        """Whether both stand for the same file or folder, read in the same way."""
        same = ("kind", "path", "flip", "decoding")
        is_same_file = None in (self.quick_id, other.quick_id) or self.quick_id == other.quick_id
        return (
            self.kind != "layer"
            and is_same_file
            and all(getattr(self, name) == getattr(other, name) for name in same)
        )

    @property
    def flip(self) -> Flip:
        return Flip(self.v_flip, self.h_flip)

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.follow_colour_tags, self.scale_to_8_bit)

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(**self.model_dump(include=set(SourceOptions.model_fields)))

    @property
    def label(self) -> str:
        return self.name or file_name(self.path or self.source_id)


class IdentityRecord(Record):
    status: str = "skipped"
    message: str | None = "No event has been run."


class Adapter(Record):
    name: str | None = None
    version: Any = None
    family: str | None = None
    capabilities: Any = None


class Counts(Record):
    requested: int = 0
    ok: int = 0
    failed: int = 0
    cancelled: int = 0
    cached: int = 0


class Manifest(Record):
    """The content of manifest.json."""

    schema_version: str = SCHEMA_VERSION
    kind: str = "yoru-explain-run-manifest"
    program: str | None = None
    """This program's name, in a run that it may add to."""
    run_id: str = ""
    uid: str | None = None
    """It tells this run from another that later takes its folder's name."""
    created: str | None = None
    finished: str | None = None
    method: str | None = None
    method_kind: str | None = None
    status: str = "running"
    software: dict[str, Any] = {}
    hardware: dict[str, Any] = {}
    adapter: Adapter = Adapter()
    model: ModelRecord = ModelRecord()
    identity_check: IdentityRecord = IdentityRecord()
    inputs: tuple[SourceRecord, ...] = ()
    events: Counts = Counts()
    error_codes: dict[str, Any] = {}
    settings_key: str | None = None
    """Runs with the same key may reuse each other's events."""


@dataclass(frozen=True)
class Header:
    settings: Settings
    manifest: Manifest

    @classmethod
    def new(cls, detector: "Detector", settings: Settings) -> "Header":
        info, settings = detector.info, detector.complete_settings(settings)
        capabilities = {
            "methods": list(detector.methods),
            "score_types": list(detector.score_types),
            "identity_modes": list(detector.identity_modes),
            "layers": list(detector.layers),
        }
        manifest = Manifest(
            program=PROGRAM,
            run_id=dated_name(settings.method),
            uid=token_hex(8),
            created=now(),
            method=settings.method,
            method_kind=METHODS[settings.method].kind,
            software=software(),
            hardware=hardware(info.device),
            adapter=Adapter(
                name=adapter_name(info.backend),
                version=software()[PROGRAM],
                family=info.family,
                capabilities=capabilities,
            ),
            model=ModelRecord(
                weights=info.path and str(info.path),
                sha256=info.sha256,
                backend=info.backend,
                class_names={str(number): name for number, name in info.class_names.items()},
                input_size=info.input_size and list(info.input_size),
                conf_thresh=info.options.conf,
                iou_thresh=info.options.nms_iou,
                rgb_input=info.options.rgb_input,
                channel_order=info.channel_order,
                device=info.device,
                precision=info.precision,
            ),
        )
        return cls(settings, manifest)

    def but(self, **changes: Any) -> "Header":
        """A copy with some of the manifest changed."""
        return replace(self, manifest=self.manifest.but(**changes))

    @property
    def model(self) -> ModelRecord:
        return self.manifest.model

    @property
    def sources(self) -> dict[str, SourceRecord]:
        return {record.source_id: record for record in self.manifest.inputs}

    def with_source(self, record: SourceRecord) -> "Header":
        return self.but(inputs=tuple((self.sources | {record.source_id: record}).values()))

    @property
    def is_ours(self) -> bool:
        """A run of another program is only read."""
        return self.manifest.program == PROGRAM

    @property
    def is_running(self) -> bool:
        """Whether the run is being worked on, or was until its process was killed."""
        return self.manifest.status == "running"

    @property
    def model_name(self) -> str:
        adapter = self.manifest.adapter
        name = model_label(re.split(r"[\\/]", self.model.weights or ""))
        return name or adapter.family or adapter.name or "unknown model"


def adapter_name(backend: str | None) -> str:
    return "yoru-detector" if backend == "black_box" else f"yoru-{backend}"


def model_label(parts: Sequence[str]) -> str:
    """Trained weights are all called best.pt, so the training run's folder is named too."""
    in_training_run = len(parts) > 2 and parts[-2] == "weights"
    return f"{parts[-3]}/{parts[-1]}" if in_training_run else parts[-1]


def file_name(written: str) -> str:
    """The last part of a path that may have been written on another system."""
    return re.split(r"[\\/]", written.rstrip("\\/"))[-1]


@cache
def software() -> dict[str, str | None]:
    def installed(package: str) -> str | None:
        try:
            return version(package)
        except PackageNotFoundError:
            return None

    versions = {name: installed(name) for name in (*_PACKAGES, "numpy", "av")}
    return {"python": platform.python_version(), **versions}


def hardware(device: str) -> dict[str, Any]:
    import torch

    # A black box may run on a card that this torch cannot use.
    is_our_card = device.startswith("cuda") and torch.cuda.is_available()
    return {
        "platform": platform.platform(),
        "cpu": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if is_our_card else None,
    }


def dated_name(kind: str) -> str:
    """The name of a new folder among the runs."""
    return f"{datetime.now():%Y%m%d-%H%M%S}_{kind}_{token_hex(3)}"


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
