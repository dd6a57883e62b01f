"""The index of a HEPData record, submission.yaml: which files are tables, and what it says about each."""

from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from hrgx.data.readers.hepdata.documents import get_field, load_documents
from hrgx.data.readers.hepdata.layouts import is_hepdata
from hrgx.data.readers.input_files import InputFile, load_file

_INDEX_FILE_NAME = "submission.yaml"
_TABLE_KEY = b"dependent_variables"


def _read_index(index: InputFile) -> tuple[dict[PurePath, dict[str, str]], set[PurePath]]:
    """Return the name, description and DOI of each data file, and the paths of the attachments."""
    tables, attachments = {}, set()
    for document in filter(lambda document: isinstance(document, dict), load_documents(index)):
        resources: list[Any] = get_field(document, "additional_resources", list, index.name)
        attachments |= {index.path.parent / get_field(node, "location", str, index.name) for node in resources}
        if file_name := get_field(document, "data_file", str, index.name):
            fields = {key: get_field(document, key, str, index.name) for key in ("name", "description", "table_doi")}
            tables[index.path.parent / file_name] = fields
    return tables, attachments


def split_attachments(files: list[InputFile]) -> tuple[list[InputFile], list[str]]:
    """Return the tables in `files`, with the metadata that a record's index gives, and the names of attachments."""
    indices = [file for file in files if file.path.name == _INDEX_FILE_NAME]
    record_directories = {index.path.parent for index in indices}
    metadata: dict[PurePath, dict[str, str]] = {}
    resources: set[PurePath] = set()
    for index_metadata, index_resources in map(_read_index, indices):
        metadata |= index_metadata
        resources |= index_resources
    tables, attachment_names = [], []
    for file in files:
        # A table that the index omits was added by the user, or is written in the index itself.
        is_unlisted_table = is_hepdata(file) and _TABLE_KEY in file.content and file.path not in resources
        if file.path in metadata or is_unlisted_table or record_directories.isdisjoint(file.path.parents):
            tables.append(replace(file, metadata=metadata.get(file.path, {})))
        elif file.path.name != _INDEX_FILE_NAME:
            attachment_names.append(file.name)
    return tables, attachment_names


def add_index_metadata(file: InputFile) -> InputFile:
    """Return a file on disk with the metadata that the index beside it gives, as its CSV export would have them."""
    index_path = Path(file.name).with_name(_INDEX_FILE_NAME)
    if not is_hepdata(file) or not index_path.is_file():
        return file
    return replace(file, metadata=_read_index(load_file(index_path))[0].get(file.path, {}))
