"""Finds out what kind of source a name is, and streams its rows."""

import contextlib
import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from grpo_env.data.columns import ColumnNames
from grpo_env.data.csv_rows import read_csv
from grpo_env.data.json_rows import read_json
from grpo_env.data.row import Row
from grpo_env.data.text import count_lines, open_text
from grpo_env.errors import InputError, describe

BATCH_BYTES = 1 << 22
_HUB_FILE = re.compile(r"hf://datasets/([^/]+/[^/]+)/(.+)")
_FILE_NAME = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|parquet|gz|xlsx?)$", re.IGNORECASE)
_DATA_SET = re.compile(r"(?P<path>[^:@]+)(?::(?P<name>[^@]+))?(?:@(?P<split>.+))?")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def read_rows(source: str | Path, names: ColumnNames = ColumnNames()) -> Iterator[Row]:  # noqa: B008 (frozen)
    """The rows of a file, or of a folder or Hub data set written `ID[:CONFIG][@SPLIT]`. None at all is an error."""
    path = Path("/dev/stdin" if source == "-" else source)
    if on_hub := _HUB_FILE.fullmatch(str(source)):
        path = _downloaded(*on_hub.groups())
    rows = _file_rows(path, names) if path.exists() and not path.is_dir() else _data_set_rows(str(source))
    empty = True
    for row in rows:
        empty = False
        yield row
    if empty:
        raise InputError(f"{source} has no rows. Give a file with at least one row under its header.")


def estimate_rows(source: str | Path) -> int | None:
    """About how many rows there are, for a progress bar."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if Path(source).is_file() and {".jsonl", ".csv", ".tsv"} & set(Path(source).suffixes):
            return count_lines(Path(source))
    return None


def _downloaded(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, repo_type="dataset"))
    except Exception as error:
        problem = f"{file} of {repository} cannot be downloaded ({describe(error)[:300]})"
        raise InputError(f"{problem}. Check the name and the network, or give a local file with --data.") from error


def _file_rows(path: Path, names: ColumnNames) -> Iterator[Row]:
    label = str(path)
    try:
        with _seekable(path) as readable:
            with readable.open("rb") as file:
                is_parquet = file.read(4) == b"PAR1"
            if is_parquet:
                yield from _parquet_rows(readable, label)
                return
            with open_text(readable, label) as text:
                start = text.read(4096).lstrip()
                text.seek(0)
                is_json = re.search(r"\.(nd)?jsonl?(\.gz)?$", label.lower()) or re.match(r'\{\s*"|\[\s*\{', start)
                yield from read_json(text, label) if is_json else read_csv(text, label, names.knows)
    except UnicodeError as error:
        raise InputError(f"{label} is not UTF-8, UTF-16 or Windows-1252 text ({error}). Save it as UTF-8.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{label} is a damaged gzip file ({error}). Compress it again.") from None
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error.strerror or error}.") from None


@contextlib.contextmanager
def _seekable(path: Path) -> Iterator[Path]:
    """The path itself, or a copy where it is a pipe: finding the encoding takes a pass of its own."""
    if path.is_file():
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _parquet_rows(path: Path, label: str) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
        batches = file.iter_batches(batch_size=max(1, min(1024, BATCH_BYTES // (row_bytes + 1))))
        for number, values in enumerate((values for batch in batches for values in batch.to_pylist()), 1):
            yield Row(values, f"{label}, row {number}")
    except pyarrow.ArrowException as error:
        raise InputError(f"{label} is a damaged Parquet file ({error}). Write it again.") from None


def _data_set_rows(source: str) -> Iterator[Row]:
    parts = _DATA_SET.fullmatch(source)
    if not parts or not (
        Path(parts["path"]).is_dir() or (_HUB_ID.fullmatch(parts["path"]) and not _FILE_NAME.search(source))
    ):
        raise InputError(
            f"{source} does not exist. Give the path of a data file, or a Hub id such as openai/gsm8k:main."
        )
    import datasets

    try:
        loaded = datasets.load_dataset(parts["path"], parts["name"], split=parts["split"])
    except Exception as error:
        raise InputError(
            f"{source} is not a file, and it cannot be loaded as a data set ({describe(error)[:300]}). "
            "Check the name and the network, or give a local file with --data."
        ) from error
    if not parts["split"]:
        if "train" not in loaded and len(loaded) > 1:
            raise InputError(f"{source} has the splits {', '.join(loaded)}. Choose one: {source}@{next(iter(loaded))}.")
        loaded = loaded.get("train") or next(iter(loaded.values()))
    for number, values in enumerate(loaded, 1):
        yield Row(dict(values), f"{source}, row {number}")
