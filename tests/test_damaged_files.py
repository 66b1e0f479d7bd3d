from itertools import islice

import pytest

from tests.support.fuzzing import READERS, findings


@pytest.mark.parametrize("reader", READERS)
def test_damaged_files_give_only_clear_errors(reader, tmp_path):
    assert not list(filter(None, islice(findings(reader, tmp_path), 100)))
