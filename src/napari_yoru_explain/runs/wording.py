"""Events in words: captions, legends and summaries."""

from typing import Any

from napari_yoru_explain.core.outcomes import STATUSES
from napari_yoru_explain.core.settings import Settings, size_text
from napari_yoru_explain.core.vocabulary import METHOD_NAMES
from napari_yoru_explain.runs.event import Event
from napari_yoru_explain.runs.header import Header


def legend(settings: Settings) -> str:
    """What a map's values are."""
    if settings.method == "occlusion":
        return f"Δ {settings.score_type}, {settings.baseline_text}"
    return f"{METHOD_NAMES[settings.method]} of {settings.score_type}"


def caption(event: Event, header: Header) -> str:
    row, settings = event.row, header.settings
    parts = [
        f"{METHOD_NAMES[row['method']]} of {event.detection.label} on frame {event.frame_index}"
    ]
    parts += [f"model {header.model_name}", f"score {settings.score_type}"]
    if row["method"] == "occlusion":
        parts += [
            f"baseline {settings.baseline_text}",
            f"patch {size_text(settings.patch_size)} px",
            f"stride {size_text(settings.stride)} px",
            f"identity mode {row.get('identity_mode')}",
        ]
    else:
        parts += [f"layer {row.get('gradcam_layer')}"]
    return f"{'; '.join(parts)}. {row.get('message') or ''}".strip()


def number(value: Any, form: str = ".4g") -> str:
    return "not scored" if value is None or value != value else format(value, form)


def summary(event: Event) -> list[tuple[str, str]]:
    """Labelled lines about a finished event."""
    row = event.row
    if not event.ok:
        return [
            (str(row.get("status")).capitalize(), str(row.get("message") or row.get("error_code")))
        ]
    lines = [("Score", f"{number(row.get('reference_score'))} ({row.get('score_type')})")]
    if row["method"] != "occlusion":
        lines += [
            ("Layer", f"{row.get('gradcam_layer')}, stride {number(row.get('gradcam_stride'))}"),
            ("In the box", f"{number(row.get('cam_in_box_fraction'), '.0%')} of the map"),
        ]
    else:
        drop, full = row.get("delta_score"), row.get("full_region_score")
        counts = [f"{n} {one.word}" for one in STATUSES if (n := row.get(f"n_{one.word}"))]
        if row.get("n_candidate_dropped") is not None:
            counts.append(f"NMS dropped it in {row['n_candidate_dropped']}")
        lines += [
            (
                "Largest drop",
                number(drop)
                + (f", to {number(row.get('perturbed_score'))}" if drop is not None else ""),
            ),
            (
                "Mean Δ",
                f"{number(row.get('in_box_mean_delta'), '.3g')} in the box, {number(row.get('out_box_mean_delta'), '.3g')} outside",
            ),
            (
                "Controls",
                f"noop Δ {number(row.get('noop_delta'))}; region hidden: {row.get('full_region_status') if full is None else number(full, '.3g')}",
            ),
            ("Patches", ", ".join(counts)),
        ]
    return lines + ([("Note", row["message"])] if row.get("message") else [])


def one_line(event: Event) -> str:
    row = event.row
    lines = dict(summary(event))
    shown = [
        f"{label.lower()} {lines[label]}"
        for label in ("Largest drop", "In the box")
        if label in lines
    ]
    shown += [f"reused from {row['cached_from']}"] if row.get("cached_from") else []
    shown += [] if event.ok else [row["status"]]
    text = f"{row['event_id']}, frame {event.frame_index}, {event.detection.label}: {'; '.join(shown)}."
    return f"{text} {row.get('message') or ''}".strip()
