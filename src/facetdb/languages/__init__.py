"""Every query language as text that a person types, for the shell and the console.

`scripts` cuts a text into statements, `guessing` tells their languages, and a `session.Session`
runs them, in one transaction if asked. `table` lists the languages.
"""
