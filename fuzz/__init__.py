"""Fuzzing of every parser that FacetDB has of its own. Run it with `python3 dev.py fuzz`.

A target is a function of bytes that raises if its parser does wrong. Only `guided` needs atheris.
"""
