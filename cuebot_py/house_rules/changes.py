"""The `changes` that a policy's `edit` is given: typed text, as the values that it stands for."""

from collections.abc import Mapping
from typing import Any

from cuebot_py.house_rules.messages import Change
from cuebot_py.house_rules.values import plain, public_value
from cuefarm.model.edits import check_edit_keys, command_from, variables_from
from cuefarm.model.fields import JOB_EDITS, LAYER_EDITS, Form
from cuefarm.model.settings import is_unset, setting_texts
from cuefarm.values.faults import invalid, naming_field

_FIELDS = JOB_EDITS | LAYER_EDITS
_PARSED = Form.AMOUNT, Form.SIZE, Form.DURATION, Form.TIME, Form.LIST, Form.WORDS


class Changes(dict[str, Any]):
    """An edit's new values, by key. None restores a default, and `layer` is the one named."""

    __slots__ = ("_layer",)

    def __init__(self, texts: Mapping[str, str], layer: str | None) -> None:
        super().__init__(_values(texts))
        self._layer = layer

    @property
    def layer(self) -> str | None:
        return self._layer


def edits_of(
    changes: Changes, typed: Mapping[str, str]
) -> tuple[dict[str, str], tuple[Change, ...]]:
    """Returns the edits as the policy has left them, and what it has changed."""
    asked, left = _values(typed), plain(changes)
    kept = {key: typed[key] for key in typed if key in left and asked[key] == left[key]}
    own = setting_texts({key: value for key, value in left.items() if key not in kept})
    made = [Change(key, None, f"the edit to leave {key} alone") for key in typed if key not in left]
    for key, value in _values(own).items() if own else ():
        if key in JOB_EDITS and changes.layer is not None and key not in asked:
            raise invalid(key, "belongs to the whole job. Set it only if changes.layer is None.")
        if key in asked:
            made.append(Change.of(_FIELDS[key], asked[key], value))
        else:
            made.append(Change(key, None, f"the edit to set {key} too"))
    return kept | own, tuple(made)


def _values(texts: Mapping[str, str]) -> dict[str, Any]:
    check_edit_keys(texts)
    return {key: None if is_unset(text) else _value(key, text) for key, text in texts.items()}


def _value(key: str, text: str) -> Any:
    field = _FIELDS[key]
    with naming_field(key):
        if field.form in (Form.COMMAND, Form.ENV):
            return command_from(text) if field.form is Form.COMMAND else variables_from(text)
        value = field.from_text(text)
        if field.form not in _PARSED:
            return value
        stored = field.parse(value)
    is_share = key == "gpus" and stored["gpu_milli"]
    return public_value(_FIELDS["gpu_share"] if is_share else field, stored)
