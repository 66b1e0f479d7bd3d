"""Read any layout into today's records. No other module knows that there are several.

The layouts are this program's schema 0.3.0, its schema 0.2.0 (with other names, and the settings
directly in `request`), and YORU-Explain's schemas 0.1.0 to 0.3.0.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from napari_yoru_explain.core.errors import ExplainError, bad_data
from napari_yoru_explain.core.settings import Settings
from napari_yoru_explain.core.vocabulary import METHODS
from napari_yoru_explain.sources.delimited import Sheet
from napari_yoru_explain.sources.explain_project import objects
from napari_yoru_explain.store.config import SWITCHES
from napari_yoru_explain.store.header import PROGRAM, Header, Manifest, adapter_name
from napari_yoru_explain.store.rows import SCHEMA_VERSION, Request, ResultRow, detection_of

Json = Mapping[str, Any]
_ROW = TypeAdapter(ResultRow)


@contextmanager
def _understood(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise bad_data(f"{path} holds {what}: {place} is {str(first['input'])[:40]!r}.") from error
    except (ExplainError, TypeError, ValueError, OverflowError) as error:
        raise bad_data(f"{path} holds {what}: {str(error).rstrip('.')}.") from error


def _section(content: Json, name: str) -> dict[str, Any]:
    """The object under this key, without its nulls. It is empty if there is none."""
    found = content.get(name)
    items = found.items() if isinstance(found, dict) else ()
    return {key: value for key, value in items if value is not None}


def refuse_other_versions(content: Json, path: Path) -> None:
    found = str(content.get("schema_version"))
    if found.partition(".")[0] != SCHEMA_VERSION.partition(".")[0]:
        raise bad_data(
            f"{path} has schema version {found}, and this version reads {SCHEMA_VERSION} and "
            "others that start alike."
        )


def read_settings(config: Json, path: Path) -> Settings:
    """The settings in a config.json or a settings file. Missing ones get their defaults."""
    request = _section(config, "request")
    if not request:
        raise bad_data(f"{path} holds no run settings: it has no request.")
    method = _section(request, "method_config") or _section(config, "method_config")
    flat = _section(config, "more_settings") | request | method
    flat |= _section(flat, "score")
    flat |= {ours: request[theirs] for ours, theirs in SWITCHES.items() if theirs in request}
    if flat.get("layer") == "auto":
        del flat["layer"]
    with _understood(path, "a bad setting"):
        if fill := _section(flat, "baseline"):
            flat |= {"baseline": fill.get("kind", "constant"), "sigma": fill.get("sigma")}
            flat["color"] = bytes(map(int, reversed(fill.get("value", ())))).hex() or None
        values = {name: flat[name] for name in Settings.model_fields if flat.get(name) is not None}
        if "stride" not in values:
            return Settings(**values)
        # YORU-Explain allows a stride above the patch size. Such a run opens, but is not repeated.
        stride = values.pop("stride")
        checked = Settings(patch_size=stride, stride=stride).stride
        return Settings(**values, stride=1).model_copy(update={"stride": checked})


def read_header(config: Json, manifest: Json, config_path: Path, manifest_path: Path) -> Header:
    settings = read_settings(config, config_path)
    content = {key: value for key, value in manifest.items() if value is not None}
    # Of the runs that do not name their program, only this program's have a settings key.
    is_older = "program" not in content and "settings_key" in manifest
    model, options = _section(content, "model"), _section(config, "model_options")
    inputs = [_source(item, is_older) for item in objects(content.get("inputs"))]
    adapter, counts = _section(content, "adapter"), _section(content, "events")
    thresholds = _section(model, "thresholds") or {
        "conf": options.get("conf"),
        "iou": options.get("nms_iou"),
    }
    options = {f"{name}_thresh": value for name, value in thresholds.items()} | options
    if is_older:
        model = {key: value for key, value in model.items() if key != "thresholds"}
        model["weights"] = model.pop("path", None)
        adapter["name"] = adapter_name(model.get("backend"))
        counts["requested"] = counts.pop("total", 0)
        content["program"] = PROGRAM
    if adapter.get("name") == adapter_name("black_box"):
        model["backend"] = "black_box"
    for name in ("conf_thresh", "iou_thresh", "rgb_input"):
        if name not in model and options.get(name) is not None:
            model[name] = options[name]
    content |= {
        "method": settings.method,
        "method_kind": METHODS[settings.method].kind,
        "model": model,
        "adapter": adapter,
        "events": counts,
        "inputs": inputs,
        **{name: _section(content, name) for name in ("software", "hardware", "error_codes")},
        "identity_check": {"message": None} | _section(content, "identity_check"),
    }
    with _understood(manifest_path, "a value that cannot be used"):
        header = Header(settings, Manifest(**content))
        header.model.options  # noqa: B018  (refused now, and not when the model is loaded)
    return header


def _source(item: Json, is_older: bool) -> dict[str, Any]:
    source = {key: value for key, value in item.items() if value is not None}
    if is_older:
        source["source_id"] = source.pop("video_id", None)
        source["follow_colour_tags"] = source.get("kind") == "video"
        source.pop("mtime_ns", None)
    source.setdefault("source_id", source.get("path"))
    return source


def stack_header(content: Json, path: Path) -> Header:
    """A stack describes its run in one object, and one of schema 0.2.0 says less about it."""
    if "manifest" in content:
        return read_header(content, _section(content, "manifest"), path, path)
    older = {"model": content.get("model"), "inputs": content.get("inputs"), "settings_key": None}
    colours = {"rgb_input": _section(content, "model").get("channel_order") == "RGB"}
    is_yolov5 = _section(content, "model").get("backend") == "yolov5"
    config = {"request": content.get("request"), "model_options": colours if is_yolov5 else {}}
    return read_header(config, older, path, path)


def read_requests(config: Json, header: Header, path: Path) -> list[Request]:
    """All that a run of ours was asked for. YORU-Explain lists only the ids."""
    if not header.is_ours:
        return []
    requests = []
    with _understood(path, "a damaged list of events"):
        for item in config.get("requested_events", config.get("events")):
            row = _ROW.validate_python(dict(item, method="", status=""))
            if row.video_id not in header.sources or not re.fullmatch(r"ev-\d{1,9}", row.event_id):
                raise ValueError(f"{row.event_id[:40]!r} is no event of this run's sources")
            which = row.event_id, row.video_id, row.frame_index
            requests.append(
                Request(*which, detection_of(row), row.image_name, item.get("image_id"))
            )
    return requests


def read_rows(sheet: Sheet, header: Header) -> list[ResultRow]:
    frames = sheet.numbers("frame_index", whole=True, required=True)
    sheet.refuse("frame_index", frames < 0, "0 or more")
    columns = ResultRow.columns()
    if not all(re.fullmatch(r"-?[0-9]*(\.0)?", text) for text in sheet.texts("track_id")):
        columns["track_id"] = str
    # YORU-Explain may give a class by its name.
    if not all(re.fullmatch(r"[0-9.]*", text) for text in sheet.texts("target_class")):
        del columns["target_class"]
    return [ResultRow(**_completed(cells, header)) for cells in sheet.rows(columns)]


def stack_row(cells: Json, header: Header, path: Path) -> ResultRow:
    with _understood(path, "a damaged list of maps"):
        row = _ROW.validate_python(_completed(dict(cells), header))
        if row.status != "ok" or row.frame_index < 0:
            raise ValueError(f"{row.event_id[:40]!r} has no map")
    return row


def _completed(cells: dict[str, Any], header: Header) -> dict[str, Any]:
    """Fill in the cells that another layout leaves to its header, or does not have."""
    settings, path = header.settings, cells.get("source_path")
    if not cells.get("video_id"):
        of_path = [one.source_id for one in header.manifest.inputs if one.path == path]
        cells["video_id"] = of_path[0] if len(of_path) == 1 else path or "source"
    if not isinstance(cells.get("method"), str) or cells["method"] not in METHODS:
        cells["method"] = settings.method
    if METHODS[cells["method"]].hides_patches:
        cells["identity_mode"] = cells.get("identity_mode") or settings.identity_mode
    if "confidence" not in cells:
        is_confidence = cells.get("score_type", settings.score_type) == "confidence"
        measured = cells.get("original_score") if is_confidence else None
        cells["confidence"] = cells.get("stored_score") if measured is None else measured
    cells["event_id"] = str(cells.get("event_id") or "")
    cells["status"] = str(cells.get("status")).strip().lower()
    return cells
