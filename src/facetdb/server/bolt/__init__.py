"""The Bolt protocol of Neo4j's drivers, in versions 4.4 and 5.0 to 5.4."""
