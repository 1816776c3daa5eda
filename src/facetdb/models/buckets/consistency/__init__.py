"""Measuring what a choice of N, R and W costs, and what it gives.

`workload` runs a `plan` and records a `history`. `analysis` is a pure function of that history, and
`report` and `plot` present its result. `scratch` makes and drops the bucket that it runs on.
"""
