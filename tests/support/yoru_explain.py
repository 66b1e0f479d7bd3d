"""Runs and projects in the layout of the stand-alone YORU-Explain, made from its description."""

import hashlib
import json

import numpy as np
import pandas as pd

BOX = {"x1": 16.0, "y1": 16.0, "x2": 48.0, "y2": 48.0}
OBB = {"obb_cx": 32.0, "obb_cy": 32.0, "obb_w": 30.0, "obb_h": 12.0, "obb_angle": 0.5}
OPTIONS = {"conf_thresh": 0.4, "iou_thresh": 0.6, "rgb_input": True}


def source(number, path, kind="video", **more):
    data = path.read_bytes()
    return {
        "source_id": f"src-{number:03}",
        "path": rf"D:\lab\{path.name}",
        "kind": kind,
        "v_flip": False,
        "h_flip": False,
        "size": len(data),
        "quick_id": "q1:" + hashlib.sha256(b"%d" % len(data) + data).hexdigest(),
        "quick_id_method": "q1",
    } | more


def write_run(folder, sources, frames, model, version="0.3.0", **method):
    """An event for each source, on its frame 0, whose pixels are given."""
    method = {
        "method": "occlusion",
        "method_kind": "perturbation_effect",
        "method_version": "1",
        "patch_size": [16, 24],
        "stride": [32, 32],
        "baseline": {"kind": "blur", "value": [180, 105, 255], "sigma": 5.0},
        "region": "box",
        "context_scale": 2.0,
        "score": {
            "score_type": "obj_x_cls",
            "identity_mode": "fixed_candidate",
            "iou_threshold": 0.4,
        },
        "batch_size": 4,
        "seed": 3,
        "include_ambiguous": False,
    } | method
    switches = {"verify_identity": True, "use_cache": False, "write_previews": True}
    names = [f"ev-{number:04}" for number in range(1, len(sources) + 1)]
    config = {
        "kind": "yoru-explain-run-config",
        "request": {"method": method["method"], "method_config": method, **switches},
        "method": method["method"],
        "method_config": method,
        "model_id": "mdl-001",
        "adapter": "yoru-yolov5",
        "model_options": OPTIONS,
        "events": names,
    }
    manifest = {
        "kind": "yoru-explain-run-manifest",
        "status": "completed",
        "software": {"yoru_explain": version},
        "adapter": {"name": "yoru-yolov5", "version": "1", "capabilities": {}},
        "model": {
            "model_id": "mdl-001",
            "weights": rf"D:\lab\{model.name}",
            "sha256": hashlib.sha256(model.read_bytes()).hexdigest(),
            "class_names": ["solo"],
            "input_size": 640,
            "conf_thresh": 0.4,
            "iou_thresh": 0.6,
        },
        "identity_check": {"status": "passed", "max_abs_diff": 0, "exact": True},
        "inputs": sources,
        "events": {
            "requested": len(names),
            "ok": len(names),
            "failed": 0,
            "cancelled": 0,
            "cached": 0,
        },
    }
    (folder / "maps").mkdir(parents=True)
    for name, content in (("config", config), ("manifest", manifest)):
        content = {"schema_version": version, "run_id": folder.name, **content}
        (folder / f"{name}.json").write_text(json.dumps(content), "utf-8")
    rows = []
    for name, item, frame in zip(names, sources, frames, strict=True):
        delta = np.full(frame.shape[:2], np.nan, np.float32)
        delta[16:32, 16:40] = 0.25
        patches = {"patch_xyxy": [[16, 16, 40, 32]], "patch_delta": [0.25], "patch_score": [0.5]}
        maps = {"delta_map": delta, "lost_fraction": 0 * delta, "roi": [16, 16, 48, 48]}
        np.savez_compressed(folder / "maps" / f"{name}__occlusion.npz", **maps, **patches)
        pixels = f"{frame.shape}|{frame.dtype.str}|".encode() + frame.tobytes()
        rows.append(
            {"schema_version": version, "event_id": name, "video_id": item["source_id"]}
            | {"source_path": item["path"], "frame_index": 0, "track_id": "left male"}
            | {"frame_sha1": hashlib.sha1(pixels).hexdigest(), "behavior_class": "solo"}
            | {"class_id": 0, **BOX, **OBB, "stored_score": 0.75, "score_type": "obj_x_cls"}
            | {"original_score": 0.75, "reference_score": 0.75, "delta_score": 0.25}
            | {"n_perturbations": 1, "n_counted": 1, "noop_delta": 0.0, "status": "ok"}
            | {"map_file": f"maps/{name}__occlusion.npz"}
        )
    pd.DataFrame(rows).to_csv(folder / "results.csv", index=False)
    return folder


def write_project(folder, sources, model):
    """Each source has one event, of a class that is named after it."""
    models = [{"model_id": "mdl-001", "path": rf"D:\lab\{model.name}", "options": OPTIONS}]
    content = {"kind": "yoru-explain-project", "sources": sources, "models": models}
    folder.mkdir(exist_ok=True)
    (folder / "project.json").write_text(json.dumps(content), "utf-8")
    names = [item["source_id"] for item in sources]
    cells = {"source_id": names, "frame_index": 0, "class_id": 0, "class_name": names}
    events = pd.DataFrame(cells | BOX | OBB | {"score": 0.75, "track_id": "left male"})
    events.to_csv(folder / "events.csv", index=False)
    return folder
