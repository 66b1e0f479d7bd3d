"""The paragraph for a paper's methods, made from what the runs recorded."""

from importlib.metadata import version

from napari_yoru_explain.export.wording import counted, listed
from napari_yoru_explain.store.header import PROGRAM
from napari_yoru_explain.studies.means import directions_text
from napari_yoru_explain.studies.report.findings import Findings
from napari_yoru_explain.studies.statistics import FEWEST_UNITS

_NAMED_PACKAGES = ("python", "torch", "ultralytics", "onnxruntime", "opencv-python", "numpy")


def methods_text(found: Findings) -> str:
    """The paragraph, and below it the hash of each input."""
    parts = (_model, _sampling, _occlusion, _statistics, _mean_maps, _scene, _software)
    paragraph = " ".join(filter(None, (part(found) for part in parts)))
    inputs = [
        f"{one.label}: {one.quick_id or counted(one.n_frames or 0, 'image')}"
        for one in found.header.manifest.inputs
    ]
    inputs += [f"{name}: SHA-256 {digest}" for name, digest in found.record.tables.items()]
    key = "Inputs (q1 is the SHA-256 of a file's size, its first 8 MiB and its last 8 MiB):"
    return "\n".join([paragraph, "", key, *inputs, ""])


def _model(found: Findings) -> str:
    header = found.header
    model, check = header.model, header.manifest.identity_check
    known = [header.manifest.adapter.family, model.sha256 and f"SHA-256 {model.sha256}"]
    name = f" {header.model_name}" if model.weights else ""
    text = (
        f"The detector{name} ({', '.join(filter(None, known))}) was examined with "
        f"{PROGRAM} {header.manifest.software[PROGRAM]}, at a confidence threshold of "
        f"{model.conf_thresh:g} and an NMS IoU of {model.iou_thresh:g}"
        + (", with R,G,B input." if model.rgb_input else ".")
    )
    if check.status == "passed":
        against = getattr(check, "against", None) or "a second implementation"
        text += f" On one frame, its detections were checked against those of {against}."
    for flip, way in (("v_flip", "vertically"), ("h_flip", "horizontally")):
        if count := sum(getattr(one, flip) for one in header.manifest.inputs):
            text += f" The frames of {counted(count, 'source')} were flipped {way}."
    return text


def _sampling(found: Findings) -> str:
    record, inputs = found.record, found.header.manifest.inputs
    videos = sum(one.kind not in ("image", "images") for one in inputs)
    images = sum(one.n_frames or 0 for one in inputs if one.kind in ("image", "images"))
    sources = [counted(n, noun) for n, noun in ((videos, "video"), (images, "image")) if n]
    origins = []
    if record.n_from_files:
        origins.append(f"YORU's result files for {counted(record.n_from_files, 'source')}")
    if record.n_searched:
        origins.append(f"the model's detections on {counted(record.n_searched, 'random frame')}")
    first = [row for row in found.rows if row.baseline == record.fills[0]]
    counts = [
        f"{sum(row.behavior_class == name for row in first)} {name}" for name in found.classes
    ]
    low, high = record.wanted.get("min_confidence", 0), record.wanted.get("max_confidence", 1)
    conditions = [f"seed {record.options.seed}"]
    if videos:
        conditions.append(f"at least {record.options.min_gap:g} s apart within a video and class")
    if (low, high) != (0, 1):
        conditions.append(f"confidence {low:g} to {high:g}")
    if "track" in record.wanted:
        conditions.append(f"track {record.wanted['track']} only")
    members = [
        record.units.of(e.row.video_id, e.row.image_name) for e in found.events[record.fills[0]]
    ]
    assumed = len({one.unit_id for one in members if one.is_assumed})
    kinds = ["a video"] if videos else []
    if images:
        kinds.append("an image" if record.options.each_image else "a folder of images")
    how = "The units were given in a table."
    if assumed == found.n_units:
        how = f"A unit was assumed to be {' or '.join(kinds)}."
    elif assumed:
        how = f"The units were given in a table, but for {assumed}, each {' or '.join(kinds)}."
    return (
        f"From {listed(sources)}, up to {record.per_unit} detections for each class and unit were "
        f"drawn at random ({'; '.join(conditions)}) from {listed(origins)}, which gave "
        f"{counted(found.n_detections, 'detection')} ({', '.join(counts)}) in "
        f"{counted(found.n_units, 'unit')}. {how}"
    )


def _occlusion(found: Findings) -> str:
    record, options = found.record, found.record.options
    fills = []
    for fill, header in found.headers.items():
        made = [row for row in found.rows if (row.baseline, row.status) == (fill, "ok")]
        detail = header.settings.baseline_text
        detail = "" if detail.replace("_", " ") == fill else f"{detail}; "
        removed = sum(bool(row.fill_removes) for row in made)
        fills.append(f"{fill} ({detail}hiding the whole box removed {removed} of {len(made)})")
    tried = len({control.fill for control in record.controls})
    why = f", the two of {tried} that most often removed the detection in a control"
    delta = (
        "the confidence that the detector then reported for that animal, or that of the same "
        "candidate box where it reported none"
    )
    if found.delta_kind == "redetect":
        delta = "that of the detection found again; a patch that lost it had no Δ and was left out"
    n_lost, n_patches = found.patch_counts
    text = (
        f"Within {options.context_scale:g} times each box, square patches with a side of "
        f"{options.patch_fraction:g} times √(width × height) of the box were hidden one at a time, "
        f"at a stride of half a patch, under {len(fills)} fills{'' if options.fills else why}: "
        f"{listed(fills, len(fills))}. A patch's Δ was the confidence on the unchanged frame minus "
        f"{delta}. Of {counted(len(found.rows), 'map')}, {found.n_failed} failed, and "
        f"{n_lost:,} of {n_patches:,} patches had no score."
    )
    audits = [e.row.audit_max_abs_diff for own in found.events.values() for e in own]
    if audited := [one for one in audits if one is not None]:
        text += (
            f" In {counted(len(audited), 'map')} only what a patch can change was recomputed; "
            f"audited patches differed from a full pass by at most {max(audited):.1g}."
        )
    return text


def _statistics(found: Findings) -> str:
    text = (
        "For each detection, Δ was averaged over the patches centred in the box (animal) and over "
        "those that did not touch it (surroundings), and these values were averaged within each "
        "unit."
    )
    if found.patch_counts[0]:
        text += " The share of patches without a score was treated in the same way."
    own = {topic: one for topic, one in found.summary.items() if topic.analysis != "scene"}
    with_interval = {topic: one for topic, one in own.items() if one.low is not None}
    if not with_interval:
        return f"{text} No interval or test is given, as that needs {FEWEST_UNITS} units that vary."
    text += (
        " Estimates are means over units with 95% t intervals. Animal and surroundings, and the "
        "fills, were compared by paired t tests over units."
    )
    tests: dict[str, dict[str, None]] = {}
    for topic, one in with_interval.items():
        if topic.analysis == "group_vs_group":
            tests.setdefault(topic.column or "", {})[one.method.partition(" over")[0]] = None
    if tests:
        named = [f"{column} by {' or '.join(kinds)} test" for column, kinds in tests.items()]
        text += f" Animal minus surroundings was compared between groups: {', '.join(named)}."
    text += " P-values were adjusted by Benjamini and Hochberg's method; intervals were not."
    if any(one.n_units < FEWEST_UNITS for one in own.values()):
        text += f" No interval is given for fewer than {FEWEST_UNITS} units."
    return text


def directions(found: Findings) -> str:
    return directions_text(
        {name: next(iter(own.values())).direction_text for name, own in found.means.items()}
    )


def _mean_maps(found: Findings) -> str:
    if not found.means:
        return ""
    text = "Maps were centred, scaled to body length, turned to the body's axis, and averaged "
    text += "within and then over units."
    if found.record.n_heads:
        text += f" Heads were marked on {counted(found.record.n_heads, 'frame')} and followed."
    return f"{text} {directions(found)}"


def _scene(found: Findings) -> str:
    if (scene := found.scene) is None:
        return ""
    text = (
        f"For a scene test, {scene.n_sampled} animals were sampled. An animal had to be absent "
        "from the detections when cut out and return when put back, which left out "
        f"{scene.n_left_out}."
    )
    tests = dict.fromkeys(g.over_frames.test for g in scene.gaps if g.over_frames.gap is not None)
    if not tests:
        return f"{text} It gave no result. {scene.gaps[0].over_frames.reason}"
    over = {
        "frames" if g.over_units.gap is None else "units"
        for g in scene.gaps
        if g.over_frames.gap is not None
    }
    where = "units where there were enough, and else frames" if len(over) > 1 else over.pop()
    return (
        f"{text} The others were pasted with up to {scene.hosts} hosts of their own class and as "
        f"many of another, changing the arena, the place, the neighbours or all three "
        f"({counted(scene.n_trials, 'trial')}). The gap is the difference in how often the class "
        f"was kept. Its 95% interval, over {where}, is the wider of a jackknife interval and one "
        "from Jeffreys limits."
    )


def _software(found: Findings) -> str:
    manifest = found.header.manifest
    versions = {name: manifest.software.get(name) for name in _NAMED_PACKAGES}
    named = [
        f"{name} {one}" for name, one in (versions | {"scipy": version("scipy")}).items() if one
    ]
    device = manifest.hardware.get("gpu") or manifest.model.device
    used = "" if device == "unknown" else f"; device {device}, {manifest.model.precision}"
    text = f"Software: {', '.join(named)}{used}."
    if any(getattr(header.manifest, "resumed_with", None) for header in found.headers.values()):
        text += " Some maps were made with other software or hardware: see the runs' manifests."
    return text
