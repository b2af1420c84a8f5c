"""Finding the driver for a URL's scheme among the installed entry points."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from hybridsearcher.drivers.contract import Driver
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import EngineOptions

GROUP = "hybridsearcher.drivers"


@cache
def driver_class(scheme: str) -> type[Driver[Any]]:
    from importlib.metadata import entry_points

    installed = entry_points(group=GROUP)
    claims = {entry.value: entry for entry in installed if entry.name == scheme}
    if not claims:
        schemes = ", ".join(f"{name}://" for name in sorted(installed.names))
        raise InvalidInputError(f"No driver serves {scheme[:40]}:// URLs. Use a folder's path or one of {schemes}")
    if len(claims) > 1:
        raise UnsupportedError(f"Several installed drivers claim {scheme}:// ({', '.join(claims)}); uninstall one.")
    [(name, entry)] = claims.items()
    try:
        loaded: type[Driver[Any]] = entry.load()
    except (ImportError, AttributeError) as error:
        raise UnsupportedError(f"The driver {name} for {scheme}:// cannot be loaded: {error}.") from error
    return loaded


def own_options(options: EngineOptions, engine: str) -> Mapping[str, Any]:
    """One engine's entry of `engine_options`. A name that no installed driver has is an error, not another engine."""
    for name in options:
        if name != engine and name not in (known := _engines()):
            raise InvalidInputError(
                f"engine_options names {shown(name)}, which no installed driver serves. Use {', '.join(sorted(known))}."
            )
    return options.get(engine, {})


@cache
def _engines() -> frozenset[str]:
    from importlib.metadata import entry_points

    names = set()
    for scheme in entry_points(group=GROUP).names:
        try:
            names.add(driver_class(scheme).engine)
        except UnsupportedError:  # A driver that cannot be loaded must not stop the others.
            names.add(scheme)
    return frozenset(names)
