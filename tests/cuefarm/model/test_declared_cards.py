import pytest

from cuefarm import InvalidInput
from cuefarm.model.declared_cards import parse_cards


def test_cards_are_numbered_as_written():
    cards = parse_cards(" RTX 4090 : 24G * 2, A6000:48 GiB,", "a")
    assert [(card.index, card.model, card.memory_mib >> 10) for card in cards] == [
        (0, "RTX 4090", 24),
        (1, "RTX 4090", 24),
        (2, "A6000", 48),
    ]


@pytest.mark.parametrize("text", ["2", "RTX", "RTX:24", "RTX:24G*0", "RTX:24G*999", "RTX*2:24G"])
def test_a_wrong_declaration_is_refused(text):
    with pytest.raises(InvalidInput, match=r"^--gpus"):
        parse_cards(text, "a")
