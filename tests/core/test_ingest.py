import gzip
import io
import json
import tempfile
import unicodedata
from itertools import count
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_core.errors import InputError, TooLargeError
from model_core.text import files, tables
from model_core.text.files import Upload
from model_core.text.ingest import ReadOptions, ingest
from tests.texts import names, prose

FRENCH = (
    "Le cœur a ses raisons que la raison ne connaît point.\nÀ l’été, déjà : « très bien ».\n" * 3
)
JAPANESE = "吾輩は猫である。名前はまだ無い。\nどこで生れたかとんと見当がつかぬ。\n" * 3
CELLS = ["Où est ma carte ?", 'He said "no", twice', "two\nlines", "  indented", "a;b"]
TABLE = 'id,text\n1,Où est ma carte ?\n2,"He said ""no"", twice"\n'
TABLE += '3,"two\nlines"\n4,  indented\n5,"a;b"\n'


def read(*contents, name="data.txt", **options):
    """The result, and the text or the records."""
    with tempfile.TemporaryDirectory() as folder:
        uploads = [Upload(name, Path(folder, str(i))) for i in range(len(contents))]
        for upload, content in zip(uploads, contents, strict=True):
            upload.path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = ingest(uploads, ReadOptions(**options), Path(folder))
        corpus = result.corpus
        records = [corpus.record(index) for index in range(corpus.summary.records)]
        return result, records or corpus.text(0, corpus.summary.characters)


def test_a_table_without_a_header_keeps_its_first_row():
    result, records = read(
        "Export\r\nCC=O\t1\r\nC(N)O\t2\r\nCC=O\t1\r\n", name="a.smi", column=":1"
    )
    assert records == ["CC=O", "C(N)O", "CC=O"]
    assert result.readings[0].skipped == 1


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(FRENCH, name) for name in ("utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32")]
    + [(JAPANESE, name) for name in ("shift_jis", "euc_jp", "iso2022_jp", "utf-16")],
    ids=lambda value: value[:10],
)
def test_the_form_of_a_file_does_not_matter(text, encoding, line_end):
    saved = text.replace("\n", line_end).encode(encoding)
    for content in (saved, gzip.compress(saved)):
        result, found = read(content)
        assert found == text
        assert result.corpus.summary.sha256 == read(text)[0].corpus.summary.sha256


@pytest.mark.parametrize(
    "text",
    ["\x1b[32mCC\x1b[0m\n" + "CC1=CC(=O)C=CC1=O\t1\n" * 20, "a+b-c ~{x~}\n"],
    ids=["colours", "signs"],
)
def test_ascii_is_not_taken_for_another_encoding(text):
    result, found = read(text)
    assert (found, result.readings[0].encoding) == (text, "utf-8")


def test_an_accent_far_into_the_file_is_read_rightly(monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 4096)
    for encoding in ("utf-8", "cp1252"):
        assert read((prose() + FRENCH).encode(encoding))[1] == prose() + FRENCH


def test_a_charset_that_the_text_only_mentions_is_not_obeyed():
    text = '<meta charset="iso-8859-1">\n' + FRENCH
    assert read(text)[1] == text


def test_characters_are_kept_apart_and_composed():
    text = "  Cc é 猫 🧵\tＡ ß\n" + "".join(map(chr, range(0x4E00, 0x5000)))
    assert read(unicodedata.normalize("NFD", text))[1] == text


@given(st.lists(st.text("ab \n", max_size=30), min_size=1, max_size=3), st.integers(31, 40))
def test_records_do_not_depend_on_where_chunks_end(parts, chunk):
    text = "x\n" + "\n".join(parts * 3)
    blocks = "\n".join(line if line.strip() else "" for line in text.split("\n")).split("\n\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK", chunk)
        assert read(text, unit="line")[1] == [s.rstrip() for s in text.split("\n") if s.strip()]
        assert read(text, unit="block")[1] == [b.lstrip("\n").rstrip() for b in blocks if b.strip()]


def test_several_files_do_not_run_into_each_other():
    assert read("one", "", "two\n", "three")[1] == "one\ntwo\nthree"
    assert read("a\nb", "c", unit="line")[1] == ["a", "b", "c"]
    assert read("a\nb", "c", unit="block")[1] == ["a\nb", "c"]


def test_a_list_is_recognised():
    assert read("\n".join(names()))[0].suggested_unit == "line"
    assert read(prose().replace("loom.\n", "loom.\n\n"))[0].suggested_unit is None


@pytest.mark.parametrize(
    ("name", "content", "skipped"),
    [
        ("a.csv", TABLE, 0),
        ("a.csv", TABLE.replace("\n", "\r\n").encode("utf-16"), 0),
        ("a.csv.gz", gzip.compress(TABLE.encode()), 0),
        ("a.csv", TABLE.replace(",", ";").replace('""; ', '"", '), 0),
        ("a.tsv", TABLE.replace(",", "\t").replace('""\t ', '"", '), 0),
        ("a.csv", "Questions of May\n\n" + TABLE.replace("id,text", " ID , TEXT "), 2),
        ("a.csv", "Text,\n,\n" + TABLE + ",\n\n6,\nid,text\n", 6),
        ("a.jsonl", "\n".join(json.dumps({"id": 1, "Text": c}) for c in [*CELLS, None]), 1),
        ("a.xlsx", workbook([["Notes"]], [["May"], [], ["id", "Text"], *enumerate(CELLS)]), 2),
    ],
    ids=range(9),
)
def test_tables_as_they_are_saved(name, content, skipped):
    result, records = read(content, name=name, column="text")
    assert records == CELLS
    assert result.readings[0].skipped == skipped


def test_a_clear_column_need_not_be_named():
    assert read(TABLE, name="a.csv")[1] == CELLS
    assert read("name\nAda\nvan Gogh\n", name="a.csv")[1] == ["Ada", "van Gogh"]
    assert read(workbook([["code"], [12], [3.5]]), name="a.xlsx")[1] == ["12", "3.5"]


@pytest.mark.parametrize("separator", ",;|")
def test_separators_are_text_in_a_table_of_one_column(separator):
    rows = [f"yes{separator} please", f"no{separator} thanks", f"a{separator} b"]
    assert read("\n".join(["text", *rows]), name="a.csv")[1] == rows


@pytest.mark.parametrize("first", ["BMW", "MZungu", "ID3", "GIF", "RIFF", "PK", "OTTO", "BZh"])
def test_text_that_begins_like_a_binary_format_is_text(first):
    assert read(f"{first}\n{prose(3)}", unit="line")[1][0] == first


def test_a_table_can_be_read_as_plain_lines_or_joined_into_a_text():
    assert read("Ada\nBo\n", name="a.csv", unit="line")[1] == ["Ada", "Bo"]
    assert read("a,b\n1,x\n2,y\n", name="a.csv", unit="text", column="b")[1] == "x\ny\n"


def test_quotation_marks_in_a_tsv_that_does_not_quote():
    rows = ['"Go," he said', 'a 5" nail', '"Open']
    assert read("n\ttext\n" + "".join(f"1\t{row}\n" for row in rows), name="a.tsv")[1] == rows


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", b"", {}, "empty"),
        ("a.txt", " \n\n", {"unit": "line"}, "empty"),
        ("a.txt", b"%PDF-1.4\n1 0 obj", {}, "application/pdf"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, "image/png"),
        ("a.txt", prose() + "\0", {}, "NUL"),
        ("a.txt", gzip.compress(prose().encode())[:-20], {}, "damaged gzip"),
        ("a.txt", FRENCH.encode("cp1252"), {"encoding": "utf-8"}, "not valid utf-8"),
        ("a.txt", "x" * 200_000, {"unit": "line"}, "longer than the limit"),
        ("a.csv", "eco,name\nC0,French\n", {}, "Its columns: 'eco', 'name'"),
        ("a.smi", "CC\t1\nCO\t2\n", {"column": ":3"}, "Its columns: ':1', ':2'"),
        ("a.csv", "a,1\nb,2\nc, d,3\n", {"column": ":1"}, "row 3 but 2 in its other rows"),
        ("a.csv", TABLE, {"column": "txt"}, "no column 'txt'. Its columns: 'id', 'text'"),
        ("a.csv", "kind,body\ntext,Hello\nimage,Hi\n", {}, "Its columns: 'kind', 'body'"),
        ("a.csv", "id,text\n" + "1,long enough\n" * 30 + "2,\0\n", {}, "NUL"),
        ("a.csv", "text,text\na,b\n", {"column": "text"}, "more than one"),
        ("a.csv", "id,text\n1,a\n2,b, c\n3,d\n", {}, "3 cells in row 3"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', {}, "not a valid table"),
        ("a.jsonl", '{"text": "a"}\n{oops\n', {}, "line 2"),
        ("a.jsonl", '{"text": "\\ud800"}\n', {}, "surrogate"),
        ("a.jsonl", "[" + "1," * 2**22, {}, "characters or more"),
        ("a.xlsx", workbook([["eco", "name"]], [["Notes"], ["Hi"]]), {}, "'name'. Sheet .*'Notes'"),
        ("a.xlsx", "not a workbook", {}, "not a readable spreadsheet"),
    ],
    ids=count(),
)
def test_refusals_name_the_cause(name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, name=name, **options)


def test_the_size_limit_counts_all_files_unpacked(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    assert len(read(gzip.compress(b"a" * 1000))[1]) == 1000
    with pytest.raises(TooLargeError):
        read(gzip.compress(b"a" * 600), "b" * 600)


def test_a_spreadsheet_is_measured_unzipped(monkeypatch):
    content = workbook([["text"]] + [["again"]] * 2000)
    monkeypatch.setattr(tables, "MAX_WORKBOOK_BYTES", 2 * len(content))
    with pytest.raises(TooLargeError, match="save it as CSV"):
        read(content, name="a.xlsx")
