"""SPARQL 1.1, evaluated by pyoxigraph on a store in memory that is derived from the quads.

`syntax` parses a request, and writes each query anew for the evaluator. `derived` moves the store,
which lives in child `processes`, to a transaction's state. `updates` are applied in the engine.
"""
