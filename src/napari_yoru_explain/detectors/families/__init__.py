"""One module for each model family.

Each has `load(info, checkpoint)`, which gives its `Detector`, or None for another family's file.
`checkpoint` is what `read_checkpoint` made of the file, and None for an ONNX model.
"""
