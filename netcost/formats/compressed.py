"""Compressed data from outside, which may be a thousand times larger than it looks."""

import zlib

from netcost.errors import InputError
from netcost.model.units import MIB, format_size

GZIP_MAGIC = b"\x1f\x8b"


class TooLargeError(InputError):
    pass


def decompress(packed: bytes, *, limit: int, origin: str) -> bytearray:
    """gzip, zlib or bare deflate. It stops as soon as there are more than `limit` bytes."""
    has_header = packed.startswith(GZIP_MAGIC) or int.from_bytes(packed[:1]) % 16 == zlib.DEFLATED
    stream = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    data = bytearray()
    try:
        while not stream.eof and (piece := stream.decompress(packed, MIB)):
            data += piece
            packed = stream.unconsumed_tail
            if len(data) > limit:
                raise TooLargeError(
                    f"{origin}: unpacked, it is over the limit of {format_size(limit)}"
                )
    except zlib.error as error:
        raise InputError(f"{origin}: it cannot be unpacked: {error}") from None
    if not stream.eof or stream.unused_data:
        raise InputError(
            f"{origin}: it cannot be unpacked: it is cut short, or more follows its end"
        )
    return data
