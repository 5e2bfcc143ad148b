"""A snapshot as the exporter sends it: JSON, which may be gzipped."""

from netcost.formats.compressed import GZIP_MAGIC, decompress
from netcost.formats.text import MAX_FILE_BYTES
from netcost.model.snapshot import Snapshot


def unpack_snapshot(packed: bytes) -> Snapshot:
    if not packed.startswith(GZIP_MAGIC):
        return Snapshot.from_json(packed)
    text = decompress(packed, limit=MAX_FILE_BYTES, origin="not a netcost snapshot")
    return Snapshot.from_json(text)
