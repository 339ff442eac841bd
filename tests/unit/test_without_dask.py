"""The command and the adapter's image have no Dask."""

import subprocess
import sys

PROGRAM = """
import sys
sys.modules.update(dask=None, distributed=None, tornado=None, cloudpickle=None)
from dask_hpa import cli, standalone
for name in cli.main.list_commands(None):
    cli.main.get_command(None, name)
print(*standalone.scripts())
"""


def test_every_command_loads_and_the_scripts_can_be_joined():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout.split() == ["probe.py", "drain.py"], done.stderr
