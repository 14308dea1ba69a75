import pytest

from cuefarm.blender.options import scene_options

SPELLINGS = "caf\u00e9.blend", "cafe\u0301.blend"


@pytest.mark.parametrize(("stored", "typed"), [SPELLINGS, SPELLINGS[::-1]])
def test_a_scene_is_found_however_its_accents_are_typed(tmp_path, stored, typed):
    (tmp_path / stored).touch()
    assert scene_options({"blender": typed}, tmp_path).scene == tmp_path / stored
