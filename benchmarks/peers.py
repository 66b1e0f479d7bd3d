"""Other ways to run one pass for each patch, in milliseconds on the CPU.

python -m benchmarks.peers
"""

import io
import warnings

import onnxruntime
import torch
from captum.attr import Occlusion

from benchmarks.maps import FRAMES, calls_for_one_patch, seconds_for_a_call
from benchmarks.measuring import V5, V11, VIDEO, chosen, print_table, seconds
from napari_yoru_explain import load_detector, open_frames
from napari_yoru_explain.detectors.letterbox import network_input
from napari_yoru_explain.engines.torch_internals import tensors_in

MODELS = {"YOLOv5s": V5, "YOLO11n": V11}


class Maps(torch.nn.Module):
    """A YOLO network up to its head's maps, which is all that the other tools are asked to run."""

    def __init__(self, grid):
        super().__init__()
        self.grid = grid

    def forward(self, image):
        return torch.cat([x.flatten(1) for x in tensors_in(self.grid.maps(image))], 1)


def row(name):
    detector, frame = load_detector(MODELS[name], device="cpu"), open_frames(VIDEO)[FRAMES[0]]
    network, export = Maps(detector.grid).eval(), io.BytesIO()
    image = network_input(detector.letterbox(frame.shape[:2]).apply(frame)[None], rgb=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, image, export, input_names=["image"], dynamo=False)
    window = (3, image.shape[2] // 4, image.shape[3] // 4)  # 16 patches and the unchanged frame
    times = {
        "One call": seconds_for_a_call(calls_for_one_patch(detector), frame),
        "captum": seconds(Occlusion(network).attribute, image, window, window, target=0) / 17,
    }
    session = onnxruntime.InferenceSession(export.getvalue())
    times["onnxruntime"] = seconds_for_a_call(
        [lambda pixels: session.run(None, {"image": pixels})], image.numpy()
    )
    return {"Model": name} | {way: f"{1000 * time:.0f}" for way, time in times.items()}


if __name__ == "__main__":
    print_table(map(row, chosen(MODELS)))
