"""Amazon's S3 and its likes. There are no folders, and a move is a copy and then a deletion."""

from __future__ import annotations

from s3fs import S3FileSystem

from facetdb.models.warehouse.systems import Found
from facetdb.models.warehouse.systems.remote import Remote


class _Files(S3FileSystem):  # type: ignore[misc]
    retries = 2
    """Each is several of botocore's own."""


class S3(Remote):
    def __init__(self) -> None:
        settings = {"retries": {"mode": "standard", "total_max_attempts": 2}}
        super().__init__(_Files(use_listings_cache=False, config_kwargs=settings))

    def children(self, path: str) -> dict[str, Found | None]:
        try:
            return super().children(path)
        except FileNotFoundError:
            self._require_bucket(path)
            raise

    def move(self, old: str, new: str) -> None:
        """`mv` would take the names for patterns."""
        self._files.cp_file(old, new)
        self._files.rm_file(old)

    def remove_folder(self, path: str) -> None:
        pass

    def _require_bucket(self, path: str) -> None:
        bucket, _, prefix = path.partition("/")
        try:
            self._files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
        except FileNotFoundError:
            raise OSError(f"there is no bucket named {bucket}") from None
