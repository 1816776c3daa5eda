"""From a request's text to queries that the evaluator answers rightly, and to operations."""
