"""What a run says about itself: config.json and manifest.json."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.files import complete_file, sha256
from napari_yoru_explain.core.settings import DetectorOptions, Settings
from napari_yoru_explain.core.vocabulary import GRADIENT_TOLERANCE, IDENTITY_MODES, SCORES
from napari_yoru_explain.runs.event import json_text
from napari_yoru_explain.runs.schema import SCHEMA_VERSION
from napari_yoru_explain.sources.explain_project import read_json
from napari_yoru_explain.sources.frames import Frames

if TYPE_CHECKING:
    from napari_yoru_explain.detectors.base import Detector, ModelInfo

_PACKAGES = "napari-yoru-explain torch torchvision ultralytics onnxruntime opencv-python numpy av"
_RESULT_OPTIONS = ("conf", "nms_iou", "rgb_input")
# Where `request` keeps a setting, if not under the setting's own name.
_PLACES = {
    "baseline": ("baseline", "kind"),
    "sigma": ("baseline", "sigma"),
    "score_type": ("score", "score_type"),
    "identity_mode": ("score", "identity_mode"),
    "iou_threshold": ("score", "iou_threshold"),
    "identity_check": ("verify_identity",),
    "cache": ("use_cache",),
    "previews": ("write_previews",),
}


@cache
def software() -> dict[str, str | None]:
    def installed(package: str) -> str | None:
        try:
            return version(package)
        except PackageNotFoundError:
            return None

    return {"python": platform.python_version(), **{p: installed(p) for p in _PACKAGES.split()}}


def request_of(settings: Settings) -> dict[str, Any]:
    request: dict[str, Any] = {}
    for name, value in settings.model_dump(mode="json", exclude={"color"}).items():
        *groups, key = _PLACES.get(name, (name,))
        (request.setdefault(groups[0], {}) if groups else request)[key] = value
    request["baseline"]["value"] = list(settings.bgr)
    if settings.method != "occlusion":
        request |= {"score_type": settings.score_type, "score_tolerance": GRADIENT_TOLERANCE}
    return request


def settings_of(config: Mapping[str, Any], path: Path) -> Settings:
    """The settings in a config.json of ours or of YORU-Explain. Missing ones get their defaults."""
    request = config.get("request")
    if not isinstance(request, dict):
        raise bad_data(f"{path} holds no run settings: it has no request.")
    method = request.get(str(request.get("method")))
    request = request | (method if isinstance(method, dict) else {})
    values = {}
    for name in Settings.model_fields:
        *groups, key = _PLACES.get(name, (name,))
        group = request.get(groups[0]) if groups else request
        value = group.get(key) if isinstance(group, dict) else request.get(name)
        if value is not None:
            values[name] = value
    try:
        if isinstance(request.get("baseline"), dict) and (bgr := request["baseline"].get("value")):
            values["color"] = bytes(map(int, reversed(bgr))).hex()
        return Settings(**values)
    except (ExplainError, TypeError, ValueError, OverflowError) as error:
        raise bad_data(f"{path} holds a bad setting: {str(error).rstrip('.')}.") from error


def load_settings(path: str | os.PathLike[str]) -> Settings:
    """The settings of a run folder, of its config.json, or of a file saved from the widget."""
    file = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    return settings_of(read_json(file), file)


def save_settings(settings: Settings, path: Path) -> None:
    content = {"schema_version": SCHEMA_VERSION, "request": request_of(settings)}
    with complete_file(path) as draft:
        draft.write_text(json_text(content, indent=1), "utf-8")


def describe_input(frames: Frames, video_id: str) -> dict[str, Any]:
    """Without the file's hash, which takes long for a large video: see `fingerprint`."""
    return {
        "video_id": video_id,
        "name": frames.name,
        "kind": frames.kind,
        "path": frames.path and str(frames.path),
        "n_frames": len(frames),
        "frame_shape": list(frames.shape),
        "v_flip": frames.flip.vertical,
        "h_flip": frames.flip.horizontal,
        "conversion": frames.conversion,
    }


def fingerprint(path: Path) -> dict[str, Any]:
    """A folder has none: its frames are checked one by one."""
    if not path.is_file():
        return {"sha256": None}
    return {
        "sha256": sha256(path),
        "size": path.stat().st_size,
        "mtime_ns": path.stat().st_mtime_ns,
    }


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def new_run_name(settings: Settings) -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}_{settings.method}_{token_hex(3)}"


@dataclass
class Header:
    config: dict[str, Any]
    manifest: dict[str, Any]
    settings: Settings

    @classmethod
    def new(cls, detector: "Detector", settings: Settings) -> "Header":
        import torch

        info, settings = detector.info, detector.complete_settings(settings)
        request = request_of(settings)
        if settings.method != "occlusion":
            request["precision"] = info.precision
        config = {
            "schema_version": SCHEMA_VERSION,
            "request": request,
            "score_types": {name: SCORES[name] for name in detector.score_types},
            "identity_modes": {name: IDENTITY_MODES[name] for name in detector.identity_modes},
            "model_options": info.options.model_dump(mode="json"),
            "events": [],
        }
        on_gpu = info.device.startswith("cuda")
        manifest = {
            "schema_version": SCHEMA_VERSION,
            "run_id": new_run_name(settings),
            "status": "running",
            "created": now(),
            "software": software(),
            "hardware": {
                "platform": platform.platform(),
                "cpu": torch.backends.cpu.get_cpu_capability(),
                "threads": torch.get_num_threads(),
                "gpu": torch.cuda.get_device_name(info.device) if on_gpu else None,
            },
            "adapter": {
                "family": info.family,
                "capabilities": {
                    "methods": detector.methods,
                    "score_types": detector.score_types,
                    "identity_modes": detector.identity_modes,
                    "layers": list(detector.layers),
                },
            },
            "model": {
                "path": info.path and str(info.path),
                "sha256": info.sha256,
                "backend": info.backend,
                "class_names": info.class_names,
                "input_size": info.input_size,
                "thresholds": {"conf": info.options.conf, "iou": info.options.nms_iou},
                "channel_order": info.channel_order,
                "device": info.device,
                "precision": info.precision,
            },
            "identity_check": {"status": "skipped", "message": "No event has been run."},
            "inputs": [],
        }
        return cls(config, manifest, settings)

    def part(self, name: str) -> dict[str, Any]:
        """A section of the manifest, which a foreign run may lack."""
        section = self.manifest.get(name)
        return section if isinstance(section, dict) else {}

    @property
    def model_name(self) -> str:
        """Trained weights are all called best.pt, so the training run's folder is named too."""
        parts = str(self.part("model").get("path") or "").replace("\\", "/").split("/")
        return model_label(parts) or str(self.part("adapter").get("family") or "unknown model")

    def fits(self, info: "ModelInfo") -> bool:
        """Whether a loaded model is this run's, with this run's options."""
        model, own = self.part("model"), self.model_options()
        same = (model.get("sha256"), model.get("backend")) == (info.sha256, info.backend)
        return same and own == DetectorOptions(
            **info.options.model_dump(include=set(_RESULT_OPTIONS))
        )

    def model_options(self) -> DetectorOptions:
        """Without the YORU installation: a file must not choose a program to run."""
        saved = self.config.get("model_options")
        saved = saved if isinstance(saved, dict) else {}
        return DetectorOptions(**{k: saved[k] for k in _RESULT_OPTIONS if k in saved})


def model_label(parts: Sequence[str]) -> str:
    in_training_run = len(parts) > 2 and parts[-2] == "weights"
    return f"{parts[-3]}/{parts[-1]}" if in_training_run else parts[-1]
