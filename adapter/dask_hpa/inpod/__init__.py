"""The probe and the drain, which run in users' images, on Python 3.9+ and distributed 2023.3.2+.

Each is a package here and one file there: `dask_hpa.standalone` joins the modules. So a module imports its
neighbours with `from dask_hpa.inpod.X import NAME`, at its top, and no two define the same name.
The joined file postpones annotations, so they may use syntax that Python 3.9 can't evaluate.

The modules beside the two packages serve both. Those that `remote` lists are sent on to workers as text.
"""
