"""Classifies the files of an input directory: tables, data in other formats, and the rest.

A file that cannot be classified counts as a table, so that a mistake is an error, not lost rows.
"""

import enum
import re
from collections.abc import Callable, Collection

from normcli.storage import compression

MAX_INSPECTED_BYTES = 64 << 10

# Tabular and archive formats that normcli neither reads nor writes.
UNSUPPORTED_EXTENSION = re.compile(
    r"xls[xmb]?|ods|numbers|jsonl|ndjson|np[yz]|feather|arrows?|ipc|orc|avro|lance|tfrecords?"
    r"|h5|hdf5?|nc|mat|pkl|pickle|rds|rda|rdata|dta|sav|sas7bdat|xpt|dbf|db|sqlite3?|duckdb"
    r"|zip|tar|tgz|7z|rar|xz|lzma|lz4|lzo|br|snappy|sz|deflate"
)
_NON_TABLE_EXTENSION = re.compile(
    r"md|markdown|rst|adoc|tex|bib|cff|names|html?|css|xml|pdf|rtf|docx?|odt|pptx?"
    r"|png|jpe?g|gif|svg|webp|bmp|tiff?|ico|eps|mp[34]|wav|flac|mov|avi"
    r"|py|pyc|ipynb|r|rmd|qmd|rproj|jl|js|sh|bat|ps1|sql|do|sas"
    r"|ya?ml|toml|ini|cfg|conf|lock|dvc|jsonld|md5|sha(1|256|512)|crc|sig"
    r"|bak|orig|swp|.*~"  # a backup would duplicate the rows of its table
)
_NON_TABLE_NAME = re.compile(
    r"(?i:read_?me([-_. ].*)?|(.*[-_. ])readme\.txt|makefile|dockerfile|thumbs\.db|~\$.*"
    r"|(licen[cs]e|copying|copyright|changelog|citation|contributing|requirements"
    r"|checksums?|(md5|sha\d+)sums?)(\.txt)?)"
    r"|(LICEN[CS]E[-_.][\w.-]+|AUTHORS|CHANGES|MANIFEST|NOTICE|VERSION)(\.txt)?"
)
_PARQUET_WITH_CODEC = re.compile(r"(?i)\.parquet\.(snappy|lz4|lzo|br)$")
_METADATA_NAME = re.compile(r"(?i)schema|meta|manifest|config|info|dictionary|columns|fields")
# An array of records or of rows, JSON Lines, or pandas' default of an object for each column.
_JSON_ROWS = re.compile(rb'\s*(\[\s*[{\[]|\{[^\n]*\}\s*\n\s*\{|\{\s*"[^"]*":\s*\{\s*"0":)')
_DELIMITERS = ",;\t|"


class FileType(enum.Enum):
    TABLE = enum.auto()
    UNSUPPORTED = enum.auto()  # data that normcli cannot read
    NON_TABLE = enum.auto()
    JSON = enum.auto()  # UNSUPPORTED or NON_TABLE, by its content
    UNKNOWN = enum.auto()  # TABLE or NON_TABLE, by its content


def get_extension(path: str) -> str:
    """Return the lowercase extension without its dot, ignoring a final .gz, .bz2 or .zst."""
    name = path.rpartition("/")[2].lower()
    if codec := compression.get_codec_by_extension(name):
        name = name.removesuffix(codec.suffix)
    return name.rpartition(".")[2] if "." in name else ""


def classify_name(path: str, table_extensions: Collection[str]) -> FileType:
    extension = get_extension(path)
    if extension in table_extensions or _PARQUET_WITH_CODEC.search(path):
        return FileType.TABLE
    name = path.rpartition("/")[2]
    if _NON_TABLE_EXTENSION.fullmatch(extension) or _NON_TABLE_NAME.fullmatch(name):
        return FileType.NON_TABLE
    if UNSUPPORTED_EXTENSION.fullmatch(extension):
        return FileType.UNSUPPORTED
    if extension == "json":
        return FileType.NON_TABLE if _METADATA_NAME.search(name) else FileType.JSON
    return FileType.UNKNOWN


def classify_content(name_type: FileType, read_prefix: Callable[[int], bytes]) -> FileType:
    """Resolve `FileType.JSON` or `FileType.UNKNOWN` from the first bytes of the file."""
    prefix = read_prefix(MAX_INSPECTED_BYTES).removeprefix(b"\xef\xbb\xbf")
    if name_type is FileType.JSON:
        return FileType.UNSUPPORTED if _JSON_ROWS.match(prefix) else FileType.NON_TABLE
    is_complete_text = len(prefix) < MAX_INSPECTED_BYTES - 3 and b"\0" not in prefix
    if prefix.startswith(b"#!/") or (is_complete_text and _is_prose(prefix.decode("latin-1"))):
        return FileType.NON_TABLE
    return FileType.TABLE


def _is_prose(text: str) -> bool:
    """Return whether `text` has a sentence, no numeric field, and last lines of unequal width."""
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()]
    for delimiter in f"{_DELIMITERS} " if len(lines) > 1 else "":
        if lines[-1].count(delimiter) == lines[-2].count(delimiter) > 0:
            return False
    for field in re.split(f"[{_DELIMITERS}\r\n]", text):
        if re.search(r"\d", field) and len(re.findall("[A-Za-z]", field)) <= 3:
            return False
    return re.search(r"\b([A-Za-z]+,? ){3}[A-Za-z]", text) is not None
