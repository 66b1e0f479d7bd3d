"""The run folder's version and columns. They are YORU-Explain's, and then our additions."""

from napari_yoru_explain.core.outcomes import STATUSES, Outcome

SCHEMA_VERSION = "0.2.0"
STACK_KIND = "yoru-explain-map-stack"


def typed_columns(**groups: str) -> dict[str, type]:
    """A name ending in # holds whole numbers, one ending in $ text, and any other a float."""
    names = " ".join(groups.values()).split()
    return {name.rstrip("#$"): {"#": int, "$": str}.get(name[-1], float) for name in names}


RESULT_COLUMNS = typed_columns(
    which="schema_version$ run_id$ event_id$ video_id$ source_path$ frame_index# timestamp_ms "
    "frame_sha1$ detection_id# candidate_index# track_id# behavior_class$ class_id# target_class# "
    "x1 y1 x2 y2 obb_cx obb_cy obb_w obb_h obb_angle stored_score reproduction$ reproduction_iou",
    how="method$ method_kind$ score_type$ identity_mode$ baseline$",
    scores="original_score reference_score perturbed_score delta_score max_delta_patch_id# "
    "delta_min delta_mean in_box_mean_delta out_box_mean_delta noop_delta full_region_score "
    "full_region_status$ matching_status$",
    counts=f"n_perturbations# n_counted# {' '.join(f'n_{one.word}#' for one in STATUSES)} "
    "n_candidate_dropped#",
    gradients="gradcam_layer$ gradcam_stride gradient_support# gradient_score cam_max "
    "cam_in_box_fraction",
    outcome="status$ error_code$ message$ map_file$ preview_file$ cache_key$ cached_from$ "
    "elapsed_s",
    added="candidate_locator$ engine$ audit_max_abs_diff n_fallback# confidence baseline_detail$ "
    "map_limit against_class# candidate_fate$ candidate_reason$",
)

PERTURBATION_COLUMNS = (
    *("schema_version", "event_id", "patch_id", "kind", "x0", "y0", "x1", "y1", "pixel_change"),
    *("status", "perturbed_score", "delta_score", "counted"),
    *Outcome._fields[2:],
    "error_code",
)
