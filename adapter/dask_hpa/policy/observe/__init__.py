"""Readings and pods become views: which worker runs where, what each pod is doing, how long starts take."""
