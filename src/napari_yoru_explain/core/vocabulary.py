"""The scores and the ways to follow a detection, each with its definition in words."""

from typing import Literal

ScoreType = Literal[
    "confidence", "obj_x_cls", "cls_prob", "obj_prob", "cls_softmax", "cls_logit", "obj_logit"
]
IdentityMode = Literal["fixed_candidate", "redetect"]
Method = Literal["occlusion", "gradcam", "odam"]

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

METHOD_NAMES: dict[Method, str] = {"occlusion": "Occlusion", "gradcam": "Grad-CAM", "odam": "ODAM"}

GRADIENT_TOLERANCE = 1e-4
"""How far the score of a gradient pass may lie from the detector's."""

DEFINITIONS = {
    "patch_delta": "The reference score minus the score with the patch hidden.",
    "delta_map": "The mean Δ of the counted patches over the pixel; NaN where there is none.",
    "lost_fraction": "The share of the patches over the pixel that are not counted; NaN where "
    "no patch lies.",
    "cam_feature": "Activations times the score's gradient, summed over the channels. Grad-CAM "
    "takes each channel's mean gradient, ODAM each cell's own.",
    "cam": "The positive part of cam_feature, enlarged to the frame.",
}
