"""Delta Lake tables are read as they are now, and other tables that keep their old rows are refused."""

import json
import shutil
import struct
import sys
import uuid
import zlib
from datetime import date

import fsspec
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.pipeline.corpora import jsonl, make_records, read, run_prepare, write
from tests.pipeline.runs import Pickling
from topictree import InputError
from topictree.pipeline.storage.location import parquet_bytes

NOW = {"a": "apples again", "c": "cherries"}
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def rows(**texts):
    kinds = ["red fruit/100%" if name in "ac" else "007" for name in texts]
    return pa.table(
        {"id": list(texts), "text": list(texts.values()), "_kind": kinds, "day": [date(2021, 3, 4)] * len(texts)}
    )


def changed_table(folder, **options):
    write_deltalake(folder, rows(x="old", y="older"), **options)
    write_deltalake(folder, rows(a="apples", b="bananas", c="cherries"), mode="overwrite")
    DeltaTable(folder).delete("id = 'b'")
    DeltaTable(folder).update(new_values={"text": "apples again"}, predicate="id = 'a'")
    return folder


def texts(*sources, **chosen):
    documents = read(*sources, **chosen).documents
    assert len(documents) == len({one.id for one in documents})
    return {one.id: one.text.strip() for one in documents}


def commit(folder, *actions):
    write(folder / "_delta_log" / f"{DeltaTable(folder).version() + 1:020}.json", jsonl(actions))


def delete_in_place(folder, numbers):
    """As Spark does, with a deletion vector, which is laid out here as Delta's protocol describes it."""
    header = struct.pack("<iqIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(numbers) - 1, 16)
    bitmap, name = header + struct.pack(f"<{len(numbers)}H", *numbers), uuid.uuid4()
    content = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    write(folder / f"deletion_vector_{name}.bin", content)
    spelt = "".join(
        Z85[word // 85**place % 85] for word in struct.unpack(">4I", name.bytes) for place in range(5)[::-1]
    )
    vector = {"storageType": "u", "pathOrInlineDv": spelt, "offset": 1, "sizeInBytes": len(bitmap)}
    log = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    (added,) = (action["add"] for action in map(json.loads, log) if "add" in action)
    removal = {"remove": {"path": added["path"], "dataChange": True}}
    commit(folder, removal, {"add": added | {"deletionVector": vector | {"cardinality": len(numbers)}}})


@pytest.mark.parametrize("partition_by", [None, ["_kind", "day"]])
@pytest.mark.parametrize("within", ["a table", "", "*/**/*.parquet", "a table/*", "shell"])
def test_only_the_current_rows_are_read_however_the_table_is_named(tmp_path, partition_by, within):
    changes = {"delta.enableChangeDataFeed": "true"}
    folder = changed_table(tmp_path / "a table", partition_by=partition_by, configuration=changes)
    sources = sorted(folder.iterdir()) if within == "shell" else [tmp_path / within]
    assert texts(*sources) == texts(*sources, include=["*"]) == NOW
    assert [one.labels for one in read(*sources, label_field="_kind").documents] == [["red fruit/100%"]] * 2


def test_one_partition_a_neighbour_and_a_replaced_file(tmp_path):
    folder = changed_table(tmp_path / "table", partition_by=["day"])
    write(tmp_path / "plain/a.parquet", parquet_bytes(rows(p="pears")))
    assert texts(folder / "day=2021-03-04") == NOW
    assert texts(tmp_path) == NOW | {"p": "pears"}
    assert "not in the current version" in read(folder).notes
    with pytest.raises(InputError, match="holds no row of the current version"):
        read(DeltaTable(folder, version=0).file_uris()[0])


def test_a_table_in_a_store_whose_early_log_is_gone(tmp_path):
    folder = changed_table(tmp_path / "table")
    DeltaTable(folder).create_checkpoint()
    write_deltalake(folder, rows(d="dates"), mode="append")
    (folder / "_delta_log" / f"{0:020}.json").unlink()
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{uuid.uuid4()}", recursive=True)
    assert texts(url) == NOW | {"d": "dates"}


def test_rows_that_a_vector_deletes_are_gone_in_any_division_and_prepare_notices(tmp_path, cluster):
    folder, records, gone = tmp_path / "a 100% table", make_records(3000), [0, 7, 8, 1500, 2990]
    write_deltalake(folder, pa.Table.from_pylist(records), configuration={"delta.enableDeletionVectors": "true"})
    assert len(run_prepare(Pickling(), tmp_path / "run", folder).rows) == 3000
    delete_in_place(folder, gone)
    left = [record for row, record in enumerate(records) if row not in gone]
    assert read(folder).records == read(folder, cluster=cluster, part_bytes=20_000).records == left
    assert set(run_prepare(Pickling(), tmp_path / "run", folder).column("id")) == {record["id"] for record in left}


def test_columns_have_the_tables_names_and_partitions_its_types(tmp_path):
    folder = tmp_path / "table"
    fields = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}}
        for name, kind in {"text": "string", "code": "string", "day": "date"}.items()
    ]
    for number, one in enumerate(fields, 1):
        one["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    # Its column `text` was dropped, and another has taken the name.
    file = write(folder / "Xy/a.parquet", parquet_bytes(pa.table({"text": ["dropped"], "col-1": ["apples"]})))
    described = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["code", "day"],
        "configuration": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"},
    }
    added = {"path": "Xy/a.parquet", "size": file.stat().st_size, "modificationTime": 0, "dataChange": True}
    added["partitionValues"] = {"col-2": "007", "col-3": "2021-03-04"}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    write(folder / f"_delta_log/{0:020}.json", jsonl([{"protocol": protocol}, {"metaData": described}, {"add": added}]))
    assert read(folder).texts == read(file).texts == ["apples"]
    (row,) = run_prepare(Pickling(), tmp_path / "run", folder, keep_fields=["code", "day"]).rows
    assert (row["code"], row["day"]) == ("007", date(2021, 3, 4))


def test_a_delta_table_that_cannot_be_read_whole_is_refused(tmp_path, monkeypatch):
    folder = changed_table(tmp_path / "table")
    for kind in ("zip", "gztar"):
        with pytest.raises(InputError, match=r"holds a Delta Lake table.*Unpack it"):
            read(shutil.make_archive(tmp_path / "packed", kind, folder), on_error="skip")

    write(tmp_path / "notes.jsonl", jsonl([{"text": "beside it"}]))
    beside = shutil.make_archive(tmp_path.with_suffix(".all"), "zip", tmp_path)
    assert read(beside, include=["*.jsonl"]).texts == ["beside it"]
    with pytest.raises(InputError, match="holds a Delta Lake table"):
        read(beside, include=["*.parquet"])

    partial = shutil.copytree(folder, tmp_path / "partial")
    (partial / DeltaTable(partial).file_uris()[0]).unlink()
    with pytest.raises(InputError, match="lacks its file part-"):
        read(partial)

    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("fromTheFuture",))
    commit(folder, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match=r"log cannot be read: .*fromTheFuture"):
        read(folder)

    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install 'topictree\[delta\]'"):
        read(folder)


@pytest.mark.parametrize(
    ("kind", "mark", "data"),
    [
        ("Iceberg", "metadata/00001-5d1c.metadata.json", "data"),
        ("Iceberg", "metadata/v2.metadata.json.gz", "data/year=2021"),
        ("Hudi", ".hoodie/hoodie.properties", "year=2021"),
    ],
)
def test_other_tables_are_refused_by_name(tmp_path, kind, mark, data):
    folder = tmp_path / "lake/table"
    file = write(folder / data / "a.parquet", parquet_bytes(rows(a="apples")))
    write(folder / "metadata/sources.json", "")
    assert texts(file.parent) == {"a": "apples"}
    write(folder / mark, "{}")
    archive = shutil.make_archive(tmp_path / "packed", "zip", folder)
    for source in (folder.parent, folder, file.parent, file, folder.parent / "**/*.parquet", archive):
        with pytest.raises(InputError, match=f"an Apache {kind} table.*export the table"):
            read(source, on_error="skip")
