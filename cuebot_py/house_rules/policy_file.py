"""Loads a policy file, and calls its functions. This runs only in a child of the server."""

import inspect
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path

from cuebot_py.house_rules.changes import Changes, edits_of
from cuebot_py.house_rules.messages import (
    Accepted,
    Edit,
    Failed,
    Outdated,
    Rejected,
    Reply,
    Request,
    Submission,
)
from cuebot_py.house_rules.views import JobView, WrongField, result_of
from cuefarm.errors import InvalidInput, Refused
from cuefarm.model.spec_checks import check_job

_MODULE = "cuefarm_policy"
"""Not the file's own name, which may be that of a standard module, as site.py is."""
_SIGNATURES = {"submit": ("job", "user"), "edit": ("job", "changes", "user")}


class _Misuse(Exception):
    """The file is not written as a policy must be."""


class PolicyFile:
    """One version of a policy file, and of the modules that it imports from its own folder."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sources: dict[Path, bytes | None] = {}
        self._functions: dict[str, Callable[..., object]] = {}
        self._modules_seen = set(sys.modules)

    def load(self) -> Accepted | Failed:
        sys.path.append(str(self._path.parent))
        module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
        module.__file__ = str(self._path)
        try:
            source = self._sources[self._path] = self._path.read_bytes()
        except OSError as error:
            return Failed(f"{self._path.name} cannot be read: {error.strerror}")
        try:
            exec(compile(source, self._path, "exec"), vars(module))
            self._functions = _functions_of(module)
        except BaseException as error:
            return self._failure(error)
        self._note_imports()
        return Accepted()

    def answer(self, request: Request) -> Reply:
        if any(_source_of(path) != source for path, source in self._sources.items()):
            return Outdated()
        try:
            return self._submit(request) if isinstance(request, Submission) else self._edit(request)
        except Refused as error:
            return _rejection(error)
        except BaseException as error:
            return self._failure(error)
        finally:
            self._note_imports()

    def _submit(self, request: Submission) -> Reply:
        job = JobView(request.job, request.services, read_only=False)
        self._call("submit", job, request.user)
        spec, changes = result_of(job)
        if spec == request.job:
            return Accepted()
        check_job(spec)
        return Accepted(changes, spec)

    def _edit(self, request: Edit) -> Reply:
        try:
            changes = Changes(request.edits, request.layer)
        except InvalidInput as error:
            return _rejection(error)
        job = JobView(request.job, {}, read_only=True)
        self._call("edit", job, changes, request.user)
        result_of(job)  # which raises if a list or a dict of the job was changed
        edits, made = edits_of(changes, request.edits)
        if not edits:
            raise Refused(f"The house rules allow no change to {', '.join(request.edits)} here.")
        return Accepted(made, edits=edits)

    def _call(self, name: str, *arguments: object) -> None:
        result = self._functions[name](*arguments) if name in self._functions else None
        # Whoever returns False, or a new dict, believes that it has an effect.
        if result is not None and not any(result is each for each in arguments[:-1]):
            raise _Misuse(
                f"{name}() returned a {type(result).__name__}. It must change what it is given, "
                "or raise cuefarm.Refused."
            )

    def _note_imports(self) -> None:
        for name in sys.modules.keys() - self._modules_seen:
            self._modules_seen.add(name)
            path = Path(getattr(sys.modules[name], "__file__", None) or "")
            top = self._path.parent / name.partition(".")[0]
            if path == top.with_name(f"{top.name}.py") or path.is_relative_to(top):
                self._sources[path] = _source_of(path)

    def _failure(self, error: BaseException) -> Failed:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
        if isinstance(error, SyntaxError) and error.filename == str(self._path):
            lines.append(error.lineno)
        place = f"{self._path.name}, line {lines[-1]}" if lines else self._path.name
        is_ours = isinstance(error, WrongField | InvalidInput | _Misuse)
        cause = str(error).rstrip(".") if is_ours else f"it raised {type(error).__name__}"
        details = "".join(traceback.format_exception(error)) if lines or not is_ours else ""
        return Failed(f"{place}: {cause}", details.rstrip())


def _functions_of(module: types.ModuleType) -> dict[str, Callable[..., object]]:
    functions = {name: getattr(module, name) for name in _SIGNATURES if hasattr(module, name)}
    if not functions:  # as when an editor has emptied the file, and is yet to write it
        raise _Misuse("it has neither submit(job, user) nor edit(job, changes, user).")
    for name, function in functions.items():
        try:
            inspect.signature(function).bind(*_SIGNATURES[name])
        except TypeError:
            raise _Misuse(f"{name} must be a function of {', '.join(_SIGNATURES[name])}.") from None
    return functions


def _rejection(error: Refused | InvalidInput) -> Rejected:
    message = str(error).encode(errors="replace").decode().strip()
    field, layer = (None if name is None else str(name) for name in (error.field, error.layer))
    is_invalid = isinstance(error, InvalidInput)
    return Rejected(message or "The house rules refuse this.", field, layer, is_invalid)


def _source_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
