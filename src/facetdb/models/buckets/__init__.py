"""Dynamo's buckets: keys whose concurrent versions are all kept, in the engine or on a ring."""
