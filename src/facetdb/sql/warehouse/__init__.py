"""Hive tables within SQL of either dialect: reading them, pruning, and changing their rows."""
