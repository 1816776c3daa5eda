"""Queries and jobs on Spark, which schedules, recovers and caches by itself.

`cluster` has the session, and `staging` the folders through which rows go there and back. One
`work` reads some `relations` of a snapshot. `queries`, `frames` and `jobs` are the ways in.
"""
