"""The methods, the scores and the ways to follow a detection, each described once."""

from typing import Literal, NamedTuple

ScoreType = Literal[
    "confidence", "obj_x_cls", "cls_prob", "obj_prob", "cls_softmax", "cls_logit", "obj_logit"
]
IdentityMode = Literal["fixed_candidate", "redetect"]
MethodName = Literal["occlusion", "gradcam", "odam"]
DeltaKind = Literal["reported", "candidate", "redetect"]
"""Whose score a Δ is a change of."""

SCORES: dict[ScoreType, str] = {
    "confidence": "The number that YORU reports for the detection.",
    "obj_x_cls": "The sigmoid of the objectness logit times the sigmoid of the class logit.",
    "cls_prob": "The sigmoid of the class logit.",
    "obj_prob": "The sigmoid of the objectness logit, whatever the class.",
    "cls_softmax": "The class's share of a softmax over all classes and the background.",
    "cls_logit": "The network's output for the class, before any sigmoid or softmax.",
    "obj_logit": "The network's objectness output, before the sigmoid.",
}

IDENTITY_MODES: dict[IdentityMode, str] = {
    "fixed_candidate": "Read the detection's own candidate on each changed frame, whether or "
    "not NMS would keep it.",
    "redetect": "Detect again on each changed frame, and take the one detection of the same "
    "class that overlaps the original enough. Without one there is no score.",
}

DELTA_TITLES: dict[DeltaKind, str] = {
    "reported": "Reported Δ",
    "candidate": "Fixed candidate's Δ",
    "redetect": "Re-detection Δ",
}


class Method(NamedTuple):
    title: str
    hides_patches: bool
    """Whether it measures the score on changed frames. Otherwise it needs gradients."""
    kind: str
    """Its `method_kind` in a run folder."""
    file_suffix: str
    """What ends the names of its map files."""
    value_maps: tuple[str, ...]
    """The maps that can show its result. The first that an event has is the default."""
    settings: tuple[str, ...]
    """The settings that only methods of its kind read."""


_PATCH_SETTINGS = (
    "patch_size",
    "stride",
    "patch_fraction",
    "stride_fraction",
    "region",
    "context_scale",
    "baseline",
    "color",
    "sigma",
    "seed",
    "arena_picture",
    "identity_mode",
    "iou_threshold",
    "include_ambiguous",
    "batch_size",
    "engine",
    "skip_nms",
)
METHODS: dict[MethodName, Method] = {
    "occlusion": Method(
        "Occlusion",
        hides_patches=True,
        kind="perturbation_effect",
        file_suffix="occlusion",
        value_maps=("reported_delta_map", "delta_map"),
        settings=_PATCH_SETTINGS,
    ),
    "gradcam": Method("Grad-CAM", False, "attribution", "gradcam", ("cam",), ("layer",)),
    "odam": Method("ODAM", False, "attribution", "gradcam", ("cam",), ("layer",)),
}

GRADIENT_TOLERANCE = 1e-4
"""How far the score of a gradient pass may lie from the detector's."""

DEFINITIONS = {
    "patch_delta": "The reference score minus the score with the patch hidden.",
    "delta_map": "The mean Δ of the counted patches over the pixel; NaN where there is none.",
    "patch_reported_score": "Re-detection's score where it finds the target with the patch "
    "hidden, and the fixed candidate's everywhere else.",
    "patch_handed_over": "Whether the reported score comes from another candidate.",
    "reported_delta_map": "The reference score minus the reported score, mapped like delta_map.",
    "handed_over_fraction": "The share of the counted patches over the pixel that are hand-overs.",
    "lost_fraction": "The share of the patches over the pixel that are not counted; NaN where "
    "no patch lies.",
    "silhouette": "The pixels of the animal itself, found by their difference from the floor.",
    "cam_feature": "Activations times the score's gradient, summed over the channels. Grad-CAM "
    "takes each channel's mean gradient, ODAM each cell's own.",
    "cam": "The positive part of cam_feature, enlarged to the frame.",
}
