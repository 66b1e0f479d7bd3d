import pytest

from napari_yoru_explain import DetectorOptions, ExplainError, Settings


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"stride": 40}, "would leave pixels uncovered"),
        ({"patch_size": 0}, "patch_size cannot be 0"),
        ({"patch_size": "big"}, "whole pixels"),
        ({"color": "pink"}, "#RRGGBB"),
        ({"context_scale": 0.5}, "context_scale"),
        ({"sigma": float("nan")}, "sigma"),
        ({"baseline": "grey"}, "'constant'"),
        ({"colour": "#000000"}, "no setting called colour"),
    ],
)
def test_a_bad_setting_gets_one_sentence(values, words):
    with pytest.raises(ExplainError, match=words) as error:
        Settings(**values)
    assert error.value.code == "invalid_config"
    assert "\n" not in str(error.value)


def test_sizes_and_colours_as_people_type_them():
    settings = Settings(patch_size="24 x 40", stride=8, color="ff69b4")
    assert (settings.patch_size, settings.stride) == ((24, 40), (8, 8))
    assert settings.bgr == (180, 105, 255)


def test_half_an_installation_is_refused():
    with pytest.raises(ExplainError, match="both its Python and its folder"):
        DetectorOptions(yoru_dir="yoru")


@pytest.mark.parametrize("fractions", [{}, {"patch_fraction": 0.1}])
def test_a_stride_fraction_needs_a_patch_fraction_that_is_as_large(fractions):
    with pytest.raises(ExplainError, match="needs a patch_fraction"):
        Settings(stride_fraction=0.2, **fractions)
