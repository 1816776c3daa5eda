"""From text to a tree. It knows no database."""
