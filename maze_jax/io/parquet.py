"""Records as the rows of a Parquet file, a few at a time."""

import contextlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import IO

import msgspec

from maze_jax.errors import InputError, about, optional_module

SUFFIX = ".parquet"
_ROWS_AT_ONCE = 256
_BUFFER_BYTES = 1 << 20


def read_rows(file: str, source: IO[bytes]) -> Iterator[dict[str, object]]:
    """Yields the rows of a Parquet file. A null is left out, as JSON Lines would leave out its key."""
    with about(file):
        arrow, parquet = _arrow()
        try:
            # Without the buffer, Arrow would hold a whole row group, which may be the whole file.
            table = parquet.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            if not table.metadata.num_rows:
                raise InputError("the file has no records")
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                yield from ({key: x for key, x in row.items() if x is not None} for row in batch.to_pylist())
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"the Parquet data is cut off or damaged ({str(error).strip()})") from None


def write_rows(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    """Writes chunks of JSON Lines, each as one row group."""
    arrow, parquet = _arrow()
    decoder = msgspec.json.Decoder()
    writer = None
    with contextlib.ExitStack() as stack:
        for chunk in chunks:
            table = arrow.Table.from_pylist(decoder.decode_lines(chunk))
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema, compression="zstd"))
            writer.write_table(table)


def _arrow() -> tuple[ModuleType, ModuleType]:
    return optional_module("pyarrow", "parquet"), optional_module("pyarrow.parquet", "parquet")
