import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from napari_yoru_explain.sample.video import MODEL, PAIRED_FRAME, sample_video
from tests.support.shared import PROJECT

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """Nothing is read from, or left in, the folders of whoever runs the tests."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, os.fspath(home / name))
        yield


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """The file of a family by name, built once."""
    folder = tmp_path_factory.mktemp("models")

    @cache
    def build(name):
        from tests.support.families import FAMILIES

        FAMILIES[name](folder / f"{name}.pt")  # whatever the content: the name must not matter
        return folder / f"{name}.pt"

    yield build
    shutil.rmtree(folder)


@pytest.fixture
def video(tmp_path):
    """The sample video in a folder of its own, with its model beside it."""
    (tmp_path / "lab").mkdir()
    shutil.copy(MODEL, tmp_path / "lab")
    return Path(shutil.copy(sample_video(), tmp_path / "lab"))


@pytest.fixture(scope="session")
def sample_detector():
    from napari_yoru_explain.detectors.loading import load_detector

    return load_detector(MODEL)


@pytest.fixture(scope="session")
def sample_frame(own_home):
    from napari_yoru_explain.sources.opening import open_frames

    return open_frames(sample_video())[PAIRED_FRAME]


@pytest.fixture
def fly_project(tmp_path):
    folder = shutil.copytree(PROJECT, tmp_path / "fly_project", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return folder
