"""The JSON API behind the console. `routes` lists its paths; see docs/http-api.md."""
