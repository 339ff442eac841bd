# The probe and the drain use parts of Dask that any release may rename. The lock file would hide that.
name: newest Dask

on:
  schedule:
    - cron: "17 5 * * mon,thu"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # Some tests run the released probe and drain.
      - uses: actions/setup-python@v5
        with:
          python-version: 3.x  # An old Python would get an old Dask.
      - run: make test-dask-newest
