"""Loads the scheduler's configured preloads, which Dask drops as soon as it is given the probe.

Only the running scheduler can know them, as they may come from a file, a Secret or its image.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import dask.config
from distributed import preloading

from dask_hpa.inpod.probe.slices import logger

PRELOAD_SETTING = "distributed.scheduler.preload"
PRELOAD_ARGV_SETTING = "distributed.scheduler.preload-argv"
# How `attach` names the probe where it can't add a flag, and its prefix for the variables that it moves.
INHERITED_CONFIG, MOVED_VARIABLE = "DASK_INTERNAL_INHERIT_CONFIG", "OWN_"
# Dask imports a preload twice, so what was found is kept on a module that it imports once.
DISPLACED = "dask_hpa_displaced"


def keeps_other_preloads(setup: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """They are imported with the probe, so that a broken one stops the scheduler as it did before."""
    if not hasattr(preloading, DISPLACED):
        setattr(preloading, DISPLACED, [])  # One of them may be the probe again.
        setattr(preloading, DISPLACED, import_displaced())
    displaced = getattr(preloading, DISPLACED)

    async def setup_all(scheduler: Any) -> None:
        scheduler.preloads = type(scheduler.preloads)([*displaced, *scheduler.preloads])  # For the teardown.
        while displaced:
            preload = displaced.pop(0)
            preload.dask_object = scheduler
            try:
                await preload.start()
            except Exception:
                logger.exception("Failed to start preload: %s", preload.name)
        setup(scheduler)

    return setup_all if displaced else setup


def import_displaced() -> list[Any]:
    flags, variables = preload_flags(), dict(os.environ)
    if flags and not any("probe.py" in flag for flag in flags):
        return []
    if flags:
        fit_preload_arguments(len(flags))
    if len(flags) > 1:  # The user's own flags have displaced the configured ones already.
        return []
    for name, value in os.environ.items():
        if name.startswith(f"{MOVED_VARIABLE}DASK_"):
            variables[name.removeprefix(MOVED_VARIABLE)] = value
    if not flags and not variables.pop(INHERITED_CONFIG, None):
        return []
    config = dask.config.collect(env=variables)
    names = dask.config.get(PRELOAD_SETTING, None, config)
    if not names or (not flags and names == dask.config.get(PRELOAD_SETTING)):
        return []
    no_scheduler_yet: Any = None
    arguments = dask.config.get(PRELOAD_ARGV_SETTING, [], config)
    return list(preloading.process_preloads(no_scheduler_yet, names, arguments))


def preload_flags() -> list[str]:
    words = sys.argv
    return [
        word.partition("=")[2] or following
        for word, following in zip(words, [*words[1:], ""])
        if word.partition("=")[0] == "--preload"
    ]


def fit_preload_arguments(flags: int) -> None:
    """Given a list of arguments for each preload, Dask refuses to start unless the counts match."""
    lists = dask.config.get(PRELOAD_ARGV_SETTING, None)
    if lists and not isinstance(lists[0], str) and len(lists) != flags:
        dask.config.set({PRELOAD_ARGV_SETTING: [[], *lists][:flags]})
