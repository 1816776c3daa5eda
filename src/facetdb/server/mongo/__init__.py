"""The MongoDB protocol: OP_MSG, and OP_QUERY for the handshake."""
