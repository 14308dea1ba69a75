"""Applies a layer's service. That happens at submission, so a later change moves no job."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from cuefarm.errors import InvalidInput, no_such
from cuefarm.model.needs import AUTO_SHARE, Needs, check_needs
from cuefarm.model.spec import LayerSpec
from cuefarm.values.units import MILLI

_ROUNDING_MILLI = 10
"""Three times 0.33 is meant as a whole card."""


def with_service(layer: LayerSpec, services: Mapping[str, Needs]) -> LayerSpec:
    """Fills in what the layer leaves unstated from its service, and always sets `gpus`.

    What the layer states stands as it is, whatever `units` says.
    """
    if layer.service is not None:
        if layer.service not in services:
            raise no_such("service", layer.service, services)
        preset = _times(_not_overridden(services[layer.service], layer), layer.units)
        unstated = {k: v for k, v in asdict(preset).items() if getattr(layer, k) in (None, ())}
        layer = replace(layer, **unstated)
        check_needs(layer)
    return replace(layer, gpus=layer.cards)


def _not_overridden(service: Needs, layer: LayerSpec) -> Needs:
    service = replace(service, gpus=service.cards or None)
    if layer.whole_host:
        service = replace(service, millicores=None)
    if layer.gpus == 0:
        kept = ("millicores", "memory_mib", "tags", "wrapper")
        return Needs(**{name: getattr(service, name) for name in kept})
    if layer.gpus is not None:  # `gpus=1` asks for a whole card, as it does without a service
        return replace(service, gpus=None, gpu_milli=None)
    if layer.gpu_milli is not None and service.gpu_milli is not None:
        return replace(service, gpu_milli=layer.gpu_milli if layer.units == 1 else 0)
    return service


def _times(needs: Needs, units: int) -> Needs:
    def times(amount: int | None) -> int | None:
        return amount and amount * units

    needs = replace(needs, millicores=times(needs.millicores), memory_mib=times(needs.memory_mib))
    if needs.gpu_milli is None or needs.gpu_milli == AUTO_SHARE or units == 1:
        return replace(needs, gpus=times(needs.gpus))
    # Shares add up on one card, until they make whole ones.
    milli, memory_mib = needs.gpu_milli * units, times(needs.gpu_memory_mib)
    whole = round(milli / MILLI)
    if whole and abs(milli - whole * MILLI) <= whole * _ROUNDING_MILLI:
        per_card = memory_mib and -(-memory_mib // whole)
        return replace(needs, gpus=needs.cards * whole, gpu_milli=None, gpu_memory_mib=per_card)
    if milli > MILLI:
        raise InvalidInput(
            f"{units} units make {milli / MILLI:g} cards. Take less than a card, or whole ones.",
            field="units",
        )
    return replace(needs, gpu_milli=milli, gpu_memory_mib=memory_mib)
