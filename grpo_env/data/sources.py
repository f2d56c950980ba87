"""Finds out what a name stands for, and streams its rows: a file, a pattern of files, a folder or a Hub data set."""

import contextlib
import dataclasses
import difflib
import glob
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from grpo_env.data.columns import ColumnNames, is_verdict, to_task
from grpo_env.data.files import file_rows
from grpo_env.data.row import Row, check_nesting
from grpo_env.errors import InputError, describe
from grpo_env.task import Task
from grpo_env.terminal import notice

Adopt = Callable[[Task], Task]

ROWS_TO_TELL_VERDICTS = 200
_HUB_FILE = re.compile(r"hf://datasets/([^/]+/[^/]+)/(.+)")
_DATA_SET = re.compile(r"(?P<path>[^:@]+)(?::(?P<name>[^@]+))?(?:@(?P<split>.+))?")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_LOCAL_ADVICE = "Check the name and the network, or give a local file."


def read_rows(source: str | Path, names: ColumnNames = ColumnNames()) -> Iterator[Row]:  # noqa: B008 (frozen)
    """A folder or a Hub data set is written `ID[:CONFIG][@SPLIT]`, and a sheet `FILE@SHEET`. No rows is an error."""
    rows = map(_within_limits, _rows(str(source), names))
    if not (first := next(rows, None)):
        raise InputError(f"{source} has no rows. Give a file with at least one row under its header.")
    return _noting_verdicts(first, rows, names)


def given_items(items: Any) -> Iterable[Any]:
    """What a user passes in Python as rows. A DataFrame's missing cells become None."""
    if hasattr(items, "columns") and hasattr(items, "to_json"):
        return list(json.loads(items.to_json(orient="records", double_precision=15, default_handler=str)))
    if isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise InputError(
            f"give a list of rows, a DataFrame or one split of a data set, and not a {type(items).__name__}."
        )
    return items


def given_traces(items: Any, names: ColumnNames) -> Iterator[Row]:
    """Rows in memory, or bare completions."""

    def row(number: int, item: object) -> Row:
        if not isinstance(item, Mapping | str):
            raise InputError(f"item {number} is a {type(item).__name__}. Give rows as dicts, or completions as text.")
        return Row({names.completion or "completion": item} if isinstance(item, str) else dict(item), f"item {number}")

    rows = itertools.starmap(row, enumerate(given_items(items), 1))
    if not (first := next(rows, None)):
        raise InputError("there are no rows. Give at least one.")
    return _noting_verdicts(first, rows, names)


def _noting_verdicts(first: Row, rows: Iterator[Row], names: ColumnNames) -> Iterator[Row]:
    """A column named `correct` or `label` may hold gold answers, or say whether each completion is right."""
    column = names.find(first, "answer")
    if (
        names.answer
        or not column
        or column.strip().lower() not in ("correct", "label")
        or not names.find(first, "completion")
    ):
        return itertools.chain([first], rows)
    head = [first, *itertools.islice(rows, ROWS_TO_TELL_VERDICTS)]
    holds_verdicts = all(is_verdict(row.values.get(column)) for row in head)
    return (dataclasses.replace(row, holds_verdicts=holds_verdicts) for row in itertools.chain(head, rows))


def _within_limits(row: Row) -> Row:
    check_nesting(row.values, row.where)
    return row


def announced(
    rows: Iterator[Row], source: str | Path, names: ColumnNames, adopt: Adopt | None = None, has_completion: bool = True
) -> Iterator[Row]:
    """Says which of the first row's columns are taken for what. A verifier that adopts a task reads its own."""
    first = next(rows)
    task = to_task(first, 1, names, has_completion)
    others = ["completion"] if has_completion else []
    if not adopt or (adopted := adopt(task)) is task:
        said = [names.describe(first, ["prompt", "answer", *others])]
    else:
        keeps_prompt = bool(task.text) and (bool(names.prompt) or adopted.prompt == task.prompt)
        roles = ["prompt", *others] if keeps_prompt else others
        said = [names.describe(first, roles), "the verifier reads the row by its schema"]
    notice(f"{source}: {', '.join(filter(None, said))}")
    return itertools.chain([first], rows)


def folder_of(source: str | Path) -> Path | None:
    """Where the relative paths in a local source's rows start from."""
    path = Path(source if Path(source).exists() else str(source).partition("@")[0]).expanduser()
    if glob.has_magic(str(path)) and not path.exists():
        return next(each for each in path.absolute().parents if each.is_dir())
    if path.is_dir():
        return path.absolute()
    return path.absolute().parent if path.is_file() else None


def estimate_rows(source: str | Path) -> int | None:
    """About how many rows there are, for a progress bar."""
    if Path(source).is_file() and Path(source).suffix in (".jsonl", ".csv", ".tsv"):
        with contextlib.suppress(OSError), Path(source).open("rb") as file:
            return sum(1 for _ in file)
    return None


def _rows(source: str, names: ColumnNames) -> Iterator[Row]:
    path = Path("/dev/stdin" if source == "-" else source).expanduser()
    book, _, sheet = source.rpartition("@")
    if on_hub := _HUB_FILE.fullmatch(source):
        return file_rows(_downloaded(*on_hub.groups()), names)
    if path.exists():
        return _data_set_rows(source, str(path), None, None, names) if path.is_dir() else file_rows(path, names)
    if book.lower().endswith(".xlsx") and Path(book).is_file():
        return file_rows(Path(book), names, sheet)
    if files := sorted(filter(Path.is_file, map(Path, glob.glob(str(path), recursive=True)))):  # noqa: PTH207
        return (row for file in files for row in file_rows(file, names))
    parts = _DATA_SET.fullmatch(source)
    if not parts or not (Path(parts["path"]).is_dir() or is_hub_id(parts["path"])):
        near = "".join(f" Did you mean {each}?" for each in _close_matches(Path(parts["path"] if parts else source)))
        raise InputError(f"{source} does not exist.{near} Give a data file, or a Hub id such as openai/gsm8k:main.")
    return _data_set_rows(source, parts["path"], parts["name"], parts["split"], names)


def is_hub_id(name: str) -> bool:
    """Whether a name may be a Hub id: it has no file extension, is in no local folder, and resembles no local path."""
    path = Path(name)
    if not _HUB_ID.fullmatch(name) or re.fullmatch(r"\.[a-zA-Z]{2,7}", path.suffix):
        return False
    is_near = any(Path(each, *path.parts[1:]).exists() for each in _close_matches(Path(path.parts[0])))
    return not is_near and not (len(path.parts) > 1 and path.parent.is_dir())


def _close_matches(path: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        entries = {name: each for each in path.parent.iterdir() for name in (each.name.partition(".")[0], each.name)}
        return [entries[name] for name in difflib.get_close_matches(path.name, entries, n=1, cutoff=0.8)]
    return []


def _downloaded(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, repo_type="dataset"))
    except Exception as error:
        raise InputError(
            f"{file} of {repository} cannot be downloaded ({describe(error)[:300]}). {_LOCAL_ADVICE}"
        ) from error


def _data_set_rows(source: str, path: str, name: str | None, split: str | None, names: ColumnNames) -> Iterator[Row]:
    import datasets

    try:
        if any(Path(path, file).is_file() for file in ("state.json", "dataset_dict.json")):
            loaded = datasets.load_from_disk(path)
        elif Path(path).is_dir() and (builder := datasets.load_dataset_builder(path, name)).name == "csv":
            loaded = builder.config.data_files  # datasets would take 007 for 7.0, so only the files are its to find
        else:
            loaded, split = datasets.load_dataset(path, name, split=split), None
    except Exception as error:
        raise InputError(
            f"{source} is not a file, and it cannot be loaded as a data set ({describe(error)[:300]}). {_LOCAL_ADVICE}"
        ) from error
    chosen = _split_of(loaded, split, source) if isinstance(loaded, dict) else loaded
    if isinstance(chosen, list):
        yield from (row for file in chosen for row in file_rows(Path(file), names))
    else:
        yield from (Row(dict(values), f"{source}, row {number}") for number, values in enumerate(chosen, 1))


def _split_of(splits: dict[str, Any], split: str | None, source: str) -> Any:
    if not split:
        split = next(iter(splits)) if len(splits) == 1 else "train"
    if split not in splits:
        example = f"{source.partition('@')[0]}@{next(iter(splits))}"
        raise InputError(f"{source} has the splits {', '.join(splits)}. Choose one: {example}.")
    return splits[split]
