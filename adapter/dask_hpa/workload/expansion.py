"""A container's variables, and the way Kubernetes puts them into its command."""

import math
import re

from dask_hpa.workload.fields import Json, dig, items, mapping
from dask_hpa.workload.values import quantity

# Stands for text that only the running pod knows. No real argument can contain it.
UNKNOWN = "\0"
_LONGEST_VARIABLE = 8192
_REFERENCE = re.compile(r"\$\$|\$\(([-._A-Za-z0-9]{1,253})\)")


class TooLong(Exception):
    """The text, or what it expands to, is far beyond any real command."""


class Budget:
    """Bounds the work spent on one pod, since variables can double each other."""

    def __init__(self) -> None:
        self._left = 200_000

    def spend(self, text: str) -> str:
        self._left -= len(text) + 8
        if self._left < 0:
            raise TooLong
        return text


def limit(container: Json, resource: str) -> float | None:
    return quantity(dig(container, "resources", "limits").get(resource)) or None


def environment(container: Json, budget: Budget) -> dict[str, str]:
    variables: dict[str, str] = {}
    for variable in items(container.get("env")):
        value = "" if variable.get("value") is None else str(variable["value"])
        if variable.get("valueFrom"):
            value = _resource_field(container, mapping(variable["valueFrom"]).get("resourceFieldRef"))
        elif len(value) > _LONGEST_VARIABLE:
            value = UNKNOWN
        else:
            value = expand(value, variables, container, budget)
        variables[str(variable.get("name"))] = value
    return variables


def expand(text: str, variables: dict[str, str], container: Json, budget: Budget) -> str:
    """Kubernetes leaves a reference to an unset variable as it is."""

    def replace(found: re.Match[str]) -> str:
        unset = UNKNOWN if container.get("envFrom") else found[0]
        return budget.spend(variables.get(found[1], unset) if found[1] else "$")

    return _REFERENCE.sub(replace, budget.spend(text))


def _resource_field(container: Json, reference: object) -> str:
    field = mapping(reference)
    if field.get("containerName") not in (None, "", container.get("name")):
        return UNKNOWN
    section, _, resource = str(field.get("resource")).partition(".")
    amount = quantity(dig(container, "resources", section).get(resource))
    if amount is None and section == "requests":
        amount = limit(container, resource)
    divisor = max(quantity(field.get("divisor")) or 1, 0.001)
    return str(math.ceil(round(amount / divisor, 6))) if amount else UNKNOWN
