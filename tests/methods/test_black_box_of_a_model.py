"""A function may pass on the detections of a loaded model."""

from napari_yoru_explain import load_detector, occlusion, open_frames


def test_it_is_explained_by_the_confidence_that_it_reports(sample_detector, video):
    frame, size = open_frames(video)[100], {"patch_size": 64, "stride": 64, "region": "box"}
    wrapped = occlusion(load_detector(sample_detector.detect), frame, 0, size)
    assert wrapped.reference_score == sample_detector.detect(frame)[0].confidence
