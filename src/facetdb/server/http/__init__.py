"""The HTTP port: `uvicorn` reads the requests, `front` admits them, and `routes` answers them."""
