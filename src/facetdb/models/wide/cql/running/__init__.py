"""The statements that read and write rows. Each is compiled once for its table."""
