import runpy
from pathlib import Path


def test_the_references_say_what_the_code_has():
    pages = runpy.run_path(Path(__file__).parents[2] / "docs/reference.py")["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run `make reference`"
