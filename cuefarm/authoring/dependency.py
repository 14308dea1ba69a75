"""What a job, a layer or some frames can wait for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import FrozenInstanceError, dataclass, replace
from typing import Protocol, TypeVar, runtime_checkable

from cuefarm.errors import InvalidInput
from cuefarm.model.spec import DependencySpec
from cuefarm.values.checks import plain_int
from cuefarm.values.ranges import Frames, range_text

_Class = TypeVar("_Class", bound=type)


def read_only(remedy: str) -> Callable[[_Class], _Class]:
    """Makes a frozen dataclass say what to do instead, when a program sets an attribute."""

    def refuse(self: object, name: str, value: object) -> None:
        raise FrozenInstanceError(f"{name} cannot be set on a {type(self).__name__}. {remedy}")

    def decorate(cls: _Class) -> _Class:
        cls.__setattr__ = refuse  # type: ignore[assignment, method-assign]
        return cls

    return decorate


@read_only("Make another with after(), or with a layer's each_frame(), any_frame() or frame().")
@dataclass(frozen=True, slots=True)
class Dependency:
    """What frames wait for.

    It is made by `after`, and by a layer's `each_frame`, `any_frame` and `frame`.
    """

    _spec: DependencySpec
    _draft: object = None
    """The `Job` that it points into, if that has not been submitted."""

    def _dependency(self) -> "Dependency":
        return self


@runtime_checkable
class Awaitable(Protocol):
    """Something that frames can wait for: a job, a layer or a `Dependency`."""

    def _dependency(self) -> Dependency: ...


After = Awaitable | Iterable[Awaitable] | None


class AwaitableLayer(ABC):
    """As it is, a layer stands for all of its frames."""

    __slots__ = ()

    def each_frame(self, offset: int = 0) -> Dependency:
        """Makes a dependency in which frame N waits for this layer's frame N + `offset`, if it has
        one.
        """
        return _changed(self, when="each_frame", offset=plain_int(offset))

    def any_frame(self) -> Dependency:
        return _changed(self, when="any_frame")

    def frame(self, frames: Frames) -> Dependency:
        """Makes a dependency on one frame of this layer, or on a range."""
        return _changed(self, on_frames=range_text(frames))

    @abstractmethod
    def _dependency(self) -> Dependency: ...


def after(awaited: Awaitable, *, on: str = "success", frames: Frames | None = None) -> Dependency:
    """Makes a dependency on a job or a layer.

    With `on="any"`, a failure releases the dependant too. With `frames`, only those wait.
    """
    return _changed(_checked(awaited), on=on, frames=None if frames is None else range_text(frames))


def dependency_specs(
    awaited: After, layer: str | None, draft: object = None
) -> list[DependencySpec]:
    """Returns the rules that `after=` stands for, for one layer or, with None, the whole job.

    `draft` is the `Job` that is being described.
    """
    several = isinstance(awaited, Iterable) and not isinstance(awaited, str)
    items = awaited if several else [] if awaited is None else [awaited]
    dependencies = [_checked(item)._dependency() for item in items]  # type: ignore[union-attr]
    if any(each._draft not in (None, draft) for each in dependencies):
        raise InvalidInput("after names a layer of another job. Submit that, and use its .layer().")
    return [replace(each._spec, layer=layer) for each in dependencies]


def _checked(item: object) -> Awaitable:
    if not isinstance(item, Awaitable):
        raise InvalidInput(f"{item!r} cannot be waited for. Give a layer, or a submitted job.")
    return item


def _changed(awaited: Awaitable, **fields: object) -> Dependency:
    dependency = awaited._dependency()
    return replace(dependency, _spec=replace(dependency._spec, **fields))  # type: ignore[arg-type]
