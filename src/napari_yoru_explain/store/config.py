"""config.json as it is written: the settings in YORU-Explain's layout, and what was asked for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from napari_yoru_explain.core.files import complete_file
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.core.vocabulary import GRADIENT_TOLERANCE, IDENTITY_MODES, METHODS, SCORES
from napari_yoru_explain.store.arrays import json_text
from napari_yoru_explain.store.header import Header
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Request

METHOD_VERSION = "1"
SWITCHES = {
    "identity_check": "verify_identity",
    "cache": "use_cache",
    "previews": "write_previews",
}
"""The settings that `request` holds itself, with their names there."""
_SCORE = {"score_type", "identity_mode", "iou_threshold"}
_PATCHES = {"patch_size", "stride", "region", "context_scale"}
_SWEEP = {"batch_size", "seed", "include_ambiguous"}
_FRACTIONS = {"patch_fraction", "stride_fraction"}


def settings_content(settings: Settings, precision: str | None = None) -> dict[str, Any]:
    """YORU-Explain refuses a `request` with a key that it does not know, so ours lie beside it."""
    values = settings.model_dump(mode="json")

    def take(names: Iterable[str]) -> dict[str, Any]:
        return {name: values.pop(name) for name in Settings.model_fields if name in names}

    method = values.pop("method")
    config = {
        "method": method,
        "method_kind": METHODS[settings.method].kind,
        "method_version": METHOD_VERSION,
    }
    if settings.hides_patches:
        kind, sigma, _ = (values.pop(name) for name in ("baseline", "sigma", "color"))
        config |= take(_PATCHES | _SWEEP)
        config["baseline"] = {"kind": kind, "value": list(settings.bgr), "sigma": sigma}
        config["score"] = take(_SCORE)
        config |= {name: value for name, value in take(_FRACTIONS).items() if value is not None}
    else:
        config |= {"layer": values.pop("layer") or "auto", **take({"score_type", "identity_mode"})}
        config |= {"precision": precision, "score_tolerance": GRADIENT_TOLERANCE}
    switches = {theirs: values.pop(ours) for ours, theirs in SWITCHES.items()}
    return {
        "schema_version": SCHEMA_VERSION,
        "request": {"method": method, "method_config": config, **switches},
        "more_settings": values,
    }


def config_content(header: Header, requests: Iterable[Request]) -> dict[str, Any]:
    manifest, model = header.manifest, header.model
    content = settings_content(header.settings, model.precision)
    options: dict[str, Any] = {"conf_thresh": model.conf_thresh, "iou_thresh": model.iou_thresh}
    if model.backend == "yolov5" or model.rgb_input:
        options["rgb_input"] = model.rgb_input
    offered = manifest.adapter.capabilities
    asked = [request.cells() | {"image_id": request.image_id} for request in requests]
    return {
        **content,
        "kind": "yoru-explain-run-config",
        "run_id": manifest.run_id,
        "created": manifest.created,
        "method": header.settings.method,
        "method_config": content["request"]["method_config"],
        "model_id": model.model_id,
        "adapter": manifest.adapter.name,
        "model_options": options,
        "score_types": _defined(offered, "score_types", SCORES),
        "identity_modes": _defined(offered, "identity_modes", IDENTITY_MODES),
        "events": [one["event_id"] for one in asked],
        "requested_events": asked,
    }


def _defined(capabilities: Any, kind: str, definitions: Mapping[Any, str]) -> dict[str, str]:
    """The definitions of those names that the model offers."""
    offered = capabilities.get(kind) if isinstance(capabilities, dict) else None
    names = offered if isinstance(offered, list) else ()
    return {name: text for name, text in definitions.items() if name in names}


def save_settings(settings: Settings, path: Path) -> None:
    with complete_file(path) as draft:
        draft.write_text(json_text(settings_content(settings), indent=1), "utf-8")
