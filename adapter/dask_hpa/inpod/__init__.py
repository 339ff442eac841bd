"""Standalone files that run in users' pods. They import nothing from this package."""
