"""The faults run on the fixtures of the end-to-end tests."""

from tests.e2e.conftest import *  # noqa: F403
