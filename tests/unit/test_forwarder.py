import subprocess
import sys

# The API server keeps dialling the adapter's balancer while a sandbox closes.
CLOSED_UNDER_LOAD = """
import contextlib, gc, socket, threading
from dask_hpa.sandbox.background import Background
from dask_hpa.sandbox.forwarder import Forwarder

def dial(address, under_way, over):
    while not over.is_set():
        with contextlib.suppress(OSError), socket.create_connection(address, 0.05):
            under_way.set()

for _ in range(10):
    with socket.create_server(("127.0.0.1", 0)) as backend:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            address = spare.getsockname()
        background, forwarder = Background(), Forwarder(address)
        background.start(forwarder.lead_to([backend.getsockname()])).result()
        under_way, over = threading.Event(), threading.Event()
        caller = threading.Thread(target=dial, args=(address, under_way, over))
        caller.start()
        under_way.wait()
        background.close()
        over.set()
        caller.join()
        del background, forwarder
        gc.collect()
"""


def test_a_forwarder_ends_in_silence_while_connections_arrive():
    done = subprocess.run([sys.executable, "-c", CLOSED_UNDER_LOAD], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
