"""Programs on real collections, with checked results. `scenarios.py` describes each for the simulator.

The graphs, transfers and results are real. Reading and fitting only wait, since two cores can't show what
more pods do for arithmetic. The functions that run on workers are nested, so that they travel by value.
"""

import time

import dask.array
import dask.dataframe
import numpy
import pandas
from distributed import as_completed

from tests.benchmarks.race.scenarios import ARRAY, FRAME, LOOP, NOTEBOOK, SEARCH_AT_ONCE, TRIALS

ROWS = 4000


class Program:
    def __init__(self, client, journal, deadline):
        self.client, self.deadline = client, deadline

        def wait(name, seconds):
            journal.write(f"{name}-{seconds}", "start")
            time.sleep(seconds)

        self.wait = wait

    def compute(self, collection):
        return self.client.compute(collection).result(timeout=max(1, self.deadline - time.time()))

    def table(self, shape):
        """`x` counts from 0, `y` is three times that, and `shop` is its last digit."""
        wait, seconds = self.wait, shape.read

        def read(part):
            wait(f"read-{part}", seconds)
            x = numpy.arange(part * ROWS, (part + 1) * ROWS)
            return pandas.DataFrame({"x": x, "y": 3 * x, "shop": x % 10})

        meta = pandas.DataFrame({"x": [0], "y": [0], "shop": [0]})
        return dask.dataframe.from_map(read, range(shape.parts), meta=meta)

    def passes(self, shape):
        """The persisted table once for each pass, slowed by that pass's work. A pause follows each."""
        table, wait, seconds = self.client.persist(self.table(shape)), self.wait, shape.step

        def step(rows, number):
            wait(f"step-{number}-{rows.x.iloc[0]}", seconds)
            return rows

        for number in range(shape.passes):
            yield table.map_partitions(step, number, meta=table._meta)
            time.sleep(shape.pause)

    def dataframe(self):
        """Count the rows of each shop."""
        counts = self.compute(self.table(FRAME).groupby("shop").y.count())
        assert list(counts) == [FRAME.parts * ROWS // 10] * 10

    def array(self):
        """Centre an array. Each chunk is needed before the mean, and again after it."""
        wait, seconds = self.wait, ARRAY.read

        def read(block_id=None):
            wait(f"read-{block_id[0]}", seconds)
            return numpy.full((200, 500), float(block_id[0]))

        values = dask.array.map_blocks(read, chunks=((200,) * ARRAY.parts, (500,)), meta=numpy.empty((0, 0)))
        assert self.compute((values - values.mean(axis=0)).max()) == (ARRAY.parts - 1) / 2

    def notebook(self):
        """Someone asks questions of a persisted table, and thinks between them."""
        for table in self.passes(NOTEBOOK):
            assert self.compute(table.x.max()) == NOTEBOOK.parts * ROWS - 1

    def training(self):
        """Each pass halves the error of a slope, and then the model is saved."""
        slope = 0.0
        for table in self.passes(LOOP):
            slope += self.compute((table.y - slope * table.x).sum() / table.x.sum()) / 2
        assert abs(slope - 3 * (1 - 0.5**LOOP.passes)) < 1e-6

    def search(self):
        """Some trials are in flight, and the next is submitted as one ends."""
        wait, scores = self.wait, []

        def trial(number, seconds):
            wait(f"trial-{number}", seconds)
            return number

        futures = (self.client.submit(trial, *arguments) for arguments in enumerate(TRIALS))
        first = [next(futures) for _ in range(SEARCH_AT_ONCE)]
        in_flight = as_completed(first, loop=self.client.loop, timeout=self.deadline - time.time())
        for future in in_flight:
            scores.append(future.result())
            if following := next(futures, None):
                in_flight.add(following)
        assert sorted(scores) == list(range(len(TRIALS)))
