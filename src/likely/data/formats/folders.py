"""The files that a path, a folder or a glob stands for."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from urllib.parse import unquote

from likely.errors import LikelyError

STANDARD_INPUT = "standard input"
# A folder's tables are its files of the first of these kinds that it has. Those of a later kind
# may be notes, and are read only if they have the tables' columns.
_KINDS = (
    {"csv", "tsv", "parquet", "jsonl", "ndjson", "arrow", "feather", "xlsx", "pq", "arrows"},
    {"json", "txt", "dat", "data"},
    {"log", "tab", "psv", "xls", "xlsm", "ods", ""},
)
_PACKED = r"(?:\.(?:gz|gzip|bz2|xz|zst|zip))?"
_ROTATED = re.compile(rf"(.*?){_PACKED}(?:\.(\d{{1,4}})|[-._](\d[-_.:T\d]{{5,}}))?{_PACKED}", re.S)
_ABOUT = re.compile(r"(?i)(readme|licen[cs]e|changelog)\b")
_BOOKKEEPING = re.compile(r"_SUCCESS|_(common_)?metadata|\.DS_Store|\..*\.crc")  # they hold no row
_TABLES_WITH_A_LOG = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LONGEST_PATH = 4096


@dataclass
class File:
    path: str
    name: str  # for messages: without its folders, since notes go into models and reports
    size: int = 0  # on disk; 0 for a pipe
    partitions: dict[str, str | None] = field(default_factory=dict)  # from host=web-01/
    may_be_a_note: bool = False


@dataclass
class Listing:
    files: list[File]
    skipped: list[str] = field(default_factory=list)  # names


def _is_glob(path: Path) -> bool:
    return bool(set(str(path)) & set("*?[")) and not path.exists()


def name_of(source: str) -> str:
    """What messages call it. No folder is named, since they go into models and reports."""
    if source == "-":
        return STANDARD_INPUT
    path = Path(source).expanduser()
    return "the folder" if path.is_dir() else path.name


def _rotation(path: str) -> tuple[str, int, str]:
    """The path of the log that it was rotated from; and a key that puts the oldest first."""
    folder, name = os.path.split(path)
    found = _ROTATED.fullmatch(name)
    assert found
    stem, number, date = found.groups()
    if "." not in stem:  # part-00001, or 20250101: a name, and no rotation
        stem, number, date = re.sub(f"{_PACKED}$", "", name) if date else stem, number, None
    return os.path.join(folder, stem), -int(number or 0), date or "~"  # noqa: PTH118


def _kind(path: str) -> int | None:
    name = os.path.basename(_rotation(path)[0])  # noqa: PTH119
    suffix = name.rpartition(".")[2].lower() if "." in name else ""
    kind = next((kind for kind, suffixes in enumerate(_KINDS) if suffix in suffixes), None)
    return None if kind and _ABOUT.match(name) else kind


def _refuse_table_with_a_log(folder: Path) -> None:
    kinds = [kind for log, kind in _TABLES_WITH_A_LOG.items() if (folder / log).is_dir()]
    if (folder / "metadata").is_dir() and any((folder / "metadata").glob("*.metadata.json")):
        kinds.append("Iceberg")
    if kinds:
        raise LikelyError(
            f"{folder} is a table of {kinds[0]}, whose files also hold rows that were deleted or "
            f"replaced. Read it with a library for {kinds[0]}, such as Polars or Spark, and give "
            "the frame or an export."
        )


def _walked(root: Path) -> tuple[list[str], list[str]]:
    """The files below a folder; and the names of what is hidden or cannot be entered."""
    found, skipped = list[str](), list[str]()

    def refuse(error: OSError) -> None:
        raise LikelyError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for folder, inner, names in os.walk(root, onerror=refuse):
        _refuse_table_with_a_log(Path(folder))
        entered = [n for n in inner if not _is_hidden(n) and not Path(folder, n).is_symlink()]
        skipped += ["a hidden or linked folder"] * (len(inner) - len(entered))
        inner[:] = entered
        for name in names:
            if not _is_hidden(name):
                found.append(os.path.join(folder, name))  # noqa: PTH118
            elif not _BOOKKEEPING.fullmatch(name):
                skipped.append(name)
    return found, skipped


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~")) and "=" not in name


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202


def _partitions(path: str, root: Path) -> dict[str, str | None]:
    if "=" not in path:
        return {}
    pairs = (part.partition("=") for part in PurePath(path).relative_to(root).parts[:-1])
    return {
        unquote(k): None if v in ("", _NO_PARTITION) else unquote(v)
        for k, is_, v in pairs
        if is_ and k
    }


def _files(paths: list[str], root: Path) -> list[File]:
    files = []
    for path in sorted(paths, key=_rotation):
        partitions = _partitions(path, root)
        within = "".join(f"{key}={value}/" for key, value in partitions.items())
        name = within + os.path.basename(path)  # noqa: PTH119
        files.append(File(path, name, _size(path), partitions))
    counts = Counter(file.name for file in files)
    for number, file in enumerate(files, 1):
        if counts[file.name] > 1:
            file.name += f" (file {number} of {len(files)})"
    return files


def _in_folder(root: Path) -> Listing:
    paths, skipped = _walked(root)
    listing, files = Listing([], skipped), _files(paths, root)
    kinds = [_kind(file.path) if file.size else None for file in files]
    best = min((kind for kind in kinds if kind is not None), default=0)
    for file, kind in zip(files, kinds, strict=True):
        if kind is None:
            listing.skipped.append(file.name)
        else:
            file.may_be_a_note = kind > best
            listing.files.append(file)
    return listing


def _matching(pattern: Path) -> Listing:
    root = next(folder for folder in pattern.parents if not _is_glob(folder))
    try:
        found = [path for path in root.glob(str(pattern.relative_to(root))) if path.is_file()]
    except ValueError as error:
        raise LikelyError(f"{pattern} is no glob: ** stands alone, as in logs/**/*.csv.") from error
    for folder in {above for path in found for above in path.absolute().parents}:
        _refuse_table_with_a_log(folder)
    files = _files([str(path) for path in found if not _BOOKKEEPING.fullmatch(path.name)], root)
    return Listing([f for f in files if f.size], [f.name for f in files if not f.size])


def listing_of(source: str) -> Listing:
    """The file itself; or the files of a folder or a glob, in the order of their names."""
    if not source or re.match(r"\w+://", source):
        raise LikelyError(
            f"{source!r} is not a file on this machine. Give a path, or - for a pipe."
        )
    if "\n" in source or "\0" in source or len(source) > _LONGEST_PATH:
        raise LikelyError("A text was given in place of a path. Save it, and give the file's path.")
    path = Path(source).expanduser()
    if source == "-" or not (path.is_dir() or _is_glob(path)):
        return Listing([File(source, name_of(source), 0 if source == "-" else _size(str(path)))])
    listing = _in_folder(path) if path.is_dir() else _matching(path)
    if not listing.files:
        raise LikelyError(f"There is no table in {source}. Check the path.")
    return listing
