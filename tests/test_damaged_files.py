from itertools import islice
from unittest import mock

import pytest

from napari_yoru_explain import ExplainError, open_frames
from napari_yoru_explain.studies.regions import read_masks
from tests.support.fuzzing import READERS, findings


@pytest.mark.parametrize("reader", READERS)
def test_damaged_files_give_only_clear_errors(reader, tmp_path):
    assert not list(filter(None, islice(findings(reader, tmp_path), 100)))


def test_a_damaged_image_does_not_make_ultralytics_install_a_decoder(tmp_path, sample_detector):
    (tmp_path / "bad.png").write_bytes(b"no picture")
    with mock.patch("ultralytics.utils.checks.check_requirements") as install:
        for read in (open_frames, read_masks):
            with pytest.raises(ExplainError, match=r"bad\.png cannot be read"):
                read(tmp_path / "bad.png")
    install.assert_not_called()
