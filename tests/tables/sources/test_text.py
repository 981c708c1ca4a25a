import csv
import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from daskcluster.errors import InputError


def semicolons(frame, **options):
    return frame.to_csv(index=False, sep=";", decimal=",", **options)


def clean(frame, **options):
    return frame.to_csv(index=False, **options)


def grouped(frame, pattern):
    return frame.assign(income=frame.income.map(lambda value: pattern(f"{value:,.2f}")))


def below_header(frame, line):
    return clean(frame).replace("\n", f"\n{line}\n", 1)


VARIANTS = {
    "tabs": lambda f: clean(f, sep="\t"),
    "hive": lambda f: clean(f, sep="\x01"),
    "bars": lambda f: clean(f, sep="|"),
    "decimal commas": semicolons,
    "quoted decimal commas": lambda f: clean(f, decimal=","),
    "all quoted": lambda f: clean(f, quoting=csv.QUOTE_ALL),
    "byte-order mark": lambda f: clean(f).encode("utf-8-sig"),
    "utf-16": lambda f: clean(f, sep="\t").encode("utf-16"),
    "windows": lambda f: semicolons(f, lineterminator="\r\n").encode("cp1252"),
    "old mac": lambda f: clean(f, lineterminator="\r"),
    "no final line end": lambda f: clean(f).rstrip(),
    "title": lambda f: "Customers, by région\n\n" + clean(f),
    "title from a spreadsheet": lambda f: "Customers,,,\n,,,\n" + clean(f),
    "export details": lambda f: "Source,shop\nRows,40\n\n" + clean(f),
    "comments": lambda f: "# exported today\n# 40 rows\n" + clean(f),
    "group names": lambda f: "who,money,money,\n" + clean(f),
    "units": lambda f: below_header(f, ",EUR,%,years"),
    "one unit": lambda f: below_header(f, ",m,m,m"),
    "ruler": lambda f: below_header(f, "----,---,-,-"),
    "longer names": lambda f: below_header(f, 'Who,What they earn,Change,Age\n"{""id"":1}",q1,q2,q3'),
    "notes below": lambda f: clean(f) + ',,,\n"Source: shop, bank",,,\nPrinted today\n',
    "count of rows below": lambda f: clean(f) + "(40 rows)\n",
    "surplus separators in one row": lambda f: clean(f).replace("\nZoë 7", ",,\nZoë 7"),
    "aligned": lambda f: clean(f, sep=" ").replace('" ', '"   ').replace("\n", " \n  "),
    "sep line": lambda f: "sep=;\n" + semicolons(f),
    "empty rows": lambda f: below_header(f, "\n,,,\n   ") + ",,,\n\n",
    "trailing separator": lambda f: clean(f).replace("\n", ",\n"),
    "trailing separator in the header": lambda f: clean(f).replace("\n", ",\n", 1),
    "padding": lambda f: clean(f).replace(",", " , "),
    "padding before quotes": lambda f: clean(f, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "thousands": lambda f: clean(grouped(f, str)),
    "currency": lambda f: clean(grouped(f, "${}".format)),
    "european thousands": lambda f: semicolons(grouped(f, lambda s: s.translate(str.maketrans(",.", ".,")))),
    "spaced thousands": lambda f: semicolons(grouped(f, lambda s: s.translate(str.maketrans(",.", "\xa0,")))),
    "brackets": lambda f: clean(f.assign(change=f.change.map(lambda v: f"({-v})" if v < 0 else v))),
    "minus sign": lambda f: clean(f).replace("-", "\u2212"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_table(variant, people, save, load):
    loaded = load(save(VARIANTS[variant](people)), scale="none")
    assert loaded.table.schema.names == list(people)
    assert loaded.rows["name"] == list(people.name)
    np.testing.assert_array_equal(loaded.values, people.iloc[:, 1:])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed(suffix, people, save, load):
    loaded = load(save(people, f"table.CSV.{suffix}"), scale="none")
    np.testing.assert_array_equal(loaded.values, people.iloc[:, 1:])


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("1.5,7\n2.5,3\n", ["column_1", "column_2"], [[1.5, 7], [2.5, 3]]),
        ("a,1.5,7\nb,2.5,3\n", ["column_2", "column_3"], [[1.5, 7], [2.5, 3]]),
        ("a,NA,3\nb,2.5,3\nc,2.5,3\n", ["column_2", "column_3"], [[2.5, 3]] * 3),
        ("  1.5   7\n  2.5  3 \n", ["column_1", "column_2"], [[1.5, 7], [2.5, 3]]),
        ("1,5;7\n2,5;3\n", ["column_1", "column_2"], [[1.5, 7], [2.5, 3]]),
        ("x\n5\n\n3\n", ["x"], [[5], [3]]),
        ("x,y\n5,3\n", ["x", "y"], [[5, 3]]),
        ("0,1\n1.5,7\n2.5,3\n", ["0", "1"], [[1.5, 7], [2.5, 3]]),
        ("land,2019,2020\na,5,7\nb,9,3\n", ["2019", "2020"], [[5, 7], [9, 3]]),
        ("land,2019\na,5\nb,9\n", ["2019"], [[5], [9]]),
        ("coin,1h,24h\na,5,7\nb,9,3\n", ["1h", "24h"], [[5, 7], [9, 3]]),
        ("# x y\n5 7\n9 3\n", ["x", "y"], [[5, 7], [9, 3]]),
        ("x,x\n5,7\n9,3\n", ["x", "x_2"], [[5, 7], [9, 3]]),
        (",x\n7,5\n2,9\n", ["x"], [[5], [9]]),
        ('"x","y"\n"7",5,7\n"2",9,3\n', ["x", "y"], [[5, 7], [9, 3]]),
        ("Rows,2\n\nx,y\n5,7\n9,3\n4,4\n8,1\n", ["x", "y"], [[5, 7], [9, 3], [4, 4], [8, 1]]),
    ],
)
def test_headers(text, names, values, save, load):
    loaded = load(save(text), scale="none")
    assert (loaded.features.columns, loaded.values.tolist()) == (names, values)


@pytest.mark.parametrize(
    ("text", "message", "way_out", "values"),
    [
        ("x;y\n1,234;5\n2,500;9\n", "'1,234'.*decimal", {"decimal": "comma"}, [[1.234, 5], [2.5, 9]]),
        ("x;y\n1.234;5\n950;9\n", "'1.234'.*decimal", {"decimal": "comma"}, [[1234, 5], [950, 9]]),
        ('x,y\n"1,234",5\n950,9\n', "'1,234'.*decimal", {"decimal": "point"}, [[1234, 5], [950, 9]]),
        ("x\n1,5\n2,25\n", "one column.*separator", {"separator": ";"}, [[1.5], [2.25]]),
        ("n,x\na,5\nb,2\nTotal,7\n", "totals.*footer_rows=1", {"footer_rows": 1}, [[5], [2]]),
        ("n,x\na,5\nb,2\nTotal,3\n", "footer_rows=0", {"footer_rows": 0}, [[5], [2], [3]]),
        ("x,y\n5,2\n3,4\n7\n\n", "'7'.*1 cell", {"footer_rows": 1}, [[5, 2], [3, 4]]),
        ("n,x\na,5\nb,2\nSum,7\n\nSource: shop\n", "footer_rows=2", {"footer_rows": 2}, [[5], [2]]),
        ("n,x,y\n" + "a,500,200\n" * 4 + "계,2002,799\n", "totals", {"footer_rows": 1}, [[500, 200]] * 4),
        ("x;y\n" + "0,5;2\n" * 4 + "2;8\n", "totals", {"footer_rows": 1}, [[0.5, 2]] * 4),
        ("x,y\n" + "5,2\n" * 4 + "20,8\n", "totals", {"footer_rows": 1}, [[5, 2]] * 4),
        ("x,y\n5,2\n3,4\n".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}, [[5, 2], [3, 4]]),
    ],
)
def test_an_ambiguous_file_is_refused_with_a_way_out(text, message, way_out, values, save, load):
    with pytest.raises(InputError, match=message):
        load(save(text))
    assert load(save(text), read=way_out, scale="none").values.tolist() == values


def test_cells_that_only_resemble_numbers_are_unchanged(save, load):
    path = save('x,items,phone\n0.5,"1,2",612 345 678\n2.5,"3,10",699 000 111\n')
    with pytest.raises(InputError, match=r"'items' .* commas between digits"):
        load(path)
    loaded = load(path, read={"decimal": "point"})
    assert loaded.features.columns == ["x"]
    assert (loaded.rows["items"], loaded.rows["phone"]) == (["1,2", "3,10"], ["612 345 678", "699 000 111"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_first_accent_may_come_late(encoding, save, load):
    text = "x,name\n" + f"5,{'a' * 200}\n" * 6000 + "3,café"
    assert load(save(text.encode(encoding))).rows["name"][-1] == "café"


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "£"),
        ("cp1252", "µg/m³"),
        ("cp1251", "Юлия"),
        ("cp949", "서울특별시 강남구"),
        ("cp932", "東京の名前"),
    ],
)
def test_an_encoding_is_found_and_noted(encoding, name, save, read):
    cells = read(save(f"n,x\n{name},5\nb,2\n".encode(encoding)))
    assert cells["n"] == [name, "b"]
    assert f"as {encoding}" in cells.notes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_large_file_is_decoded_throughout(encoding, save, read, small_parts):
    assert read(save(("n,x\n" + "Zoë,5\n" * 3000).encode(encoding)))["n"] == ["Zoë"] * 3000


def test_bytes_of_another_encoding_are_never_passed_on(save, read):
    with pytest.raises(InputError, match="not utf-8 text"):
        read(save("n,x\nZoë,5\n".encode("cp1252")), encoding="utf-8")


def test_skipped_rows_are_counted_in_every_file(save, read, small_parts):
    save("Title\nx,y\nm,m\n" + "5,2\n3,1\n" * 2000 + "\nSource: shop\n", "in/1.csv")
    cells = read(save("Title\n\nx,y\n5,2\n3,4\n\nMade today\nby me\n", "in/2.csv").parent)
    assert len(cells["x"]) == 4002
    assert "Skipped 3 rows above the data; see --header-row. Skipped 3 rows below" in cells.notes


@pytest.mark.parametrize("row", ["n.d.,n.d.", "n.d.,absent", "NA,NA", "-,-"])
@pytest.mark.parametrize("header", ["x,y\n", ""])
def test_a_first_row_of_markers_is_a_row(row, header, save, read):
    cells = read(save(f"{header}{row}\n5,2\n3,4\n8,1\n"), markers=["n.d.", "y=absent", "-"])
    assert [column[0] for column in cells.values()] == row.split(",")


@pytest.mark.parametrize("row", ["ann,,", "ann,-,-", "ann,absent,absent"])
def test_a_first_or_last_row_without_numbers_is_a_row(row, save, read):
    assert len(read(save(f"n,x,y\n{row}\n" + "b,5,2\nc,3,4\n" * 4 + "bob,,\n"))["n"]) == 10


@pytest.mark.parametrize("n_rows", [5, 500])
@pytest.mark.parametrize("line", ["some words", "ann,some words"])
def test_a_table_of_words_has_no_footer(line, n_rows, save, read):
    header = "who,what" if "," in line else "what"
    assert len(read(save(f"{header}\n" + f"{line}\n\n" * n_rows))["what"]) == n_rows


@pytest.mark.parametrize(("first", "n_rows"), [("30 2", 30), ("29 2", 31), ("30 3", 31)])
def test_a_first_line_that_gives_the_size_is_no_row(first, n_rows, save, read):
    assert len(read(save(f"{first}\n" + "1.5 4.5\n" * 30, "t.txt"))["column_1"]) == n_rows


def test_tabs_in_runs_are_one_separator_unless_they_stand_for_empty_cells(save, read):
    assert read(save("1.5\t4\t7\n" * 9 + "2.5\t\t5\t8\n", "t.txt"))["column_2"] == ["4"] * 9 + ["5"]
    assert read(save("1.5\t4\t7\n" * 9 + "2.5\t\t8\n", "t.txt"))["column_2"] == ["4"] * 9 + [None]


def test_quotes_as_programs_and_people_write_them(save, read, small_parts):
    written = {
        r'"say \"hi\", then \\ go"': r'say "hi", then \ go',
        r'"C:\temp\"': "C:\\temp\\",
        r"C:\temp": r"C:\temp",
        '"a, ""b"""': 'a, "b"',
        '5" disk': '5" disk',
        '"Ike" Jones': '"Ike" Jones',
    }
    cells = read(save("note,x\n" + "".join(f"{cell},5\n" for cell in written) * 200))
    assert len(cells.opened.pieces) > 1
    assert cells["note"] == list(written.values()) * 200


def test_too_many_columns_are_refused_before_the_rows_are_read(save, read):
    with pytest.raises(InputError, match="100,001 columns, above the limit"):
        read(save("x," * 100_000 + 'x\n"unclosed'))


def test_header_row_overrides_the_guess(save, load):
    assert load(save("7,3\n1.5,9\n2.5,4\n"), read={"header_row": 1}).features.columns == ["7", "3"]
    assert load(save("0,1\n1.5,9\n2.5,4\n"), read={"header_row": 0}).data.n_rows == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ('x,note\n5,a\n2,"open\n3,b\n4,c\n', "Line 3 .*does not close"),
        ('x,note\n5,a\n2,"open\n3,b\n4,"again\n5,c\n', "Line 3 .*'2,\"open'"),
        ("x,y\n5,2\n3,4,9\n1,1\n7,7\n", "'3,4,9'.* 3 cell"),
        ("x;y\n1.5;2\n2.5;4\n3,5;1\n", "'3,5' in data row 3 .*decimal mark"),
        ("x;y\n1,5;2\n2.5;4\n3.125;1\n", "'1,5' in data row 1 .*decimal mark"),
        ("x,y\n5 kg,2\n700 g,4\n", "mixes units: 'g', 'kg'"),
        ("x,y\n5,2\n3,4\n7,7\n6,1\n\na,b\n1,2\n8,3\n", "'a' in data row 5"),
        ("5,2\n3,4\n7,7\n6,1\n\na,b\n1,2\n8,3\n", "'a' in data row 5"),
    ],
)
def test_a_broken_file_gets_a_message(text, message, save, load):
    with pytest.raises(InputError, match=message):
        load(save(text))


def test_a_truncated_archive_gets_a_message(people, save, load):
    whole = save(people, "whole.csv.gz").read_bytes()
    with pytest.raises(InputError, match="truncated"):
        load(save(whole[:-30], "cut.csv.gz"))


def test_each_file_has_its_own_habits_but_the_same_columns(people, save, load):
    first = save(people[:20], "in/1.csv")
    save(clean(people.iloc[20:, ::-1].rename(columns=str.upper), sep=";").encode("cp1252"), "in/2.csv")
    save("", "in/3.csv")
    np.testing.assert_array_equal(load(first.parent, scale="none").values, people.iloc[:, 1:])
    save(people.drop(columns="age"), "in/4.csv")
    with pytest.raises(InputError, match=r"4\.csv .* lacks 'age'"):
        load(first.parent)


@example(notes=["\r,,\r,"], suffix="csv", text_last=False)
@given(
    notes=st.lists(st.text('ab,"\n\r é1', max_size=12), min_size=1, max_size=8),
    suffix=st.sampled_from(["csv", "csv.gz"]),
    text_last=st.booleans(),
)
def test_cutting_a_file_anywhere_keeps_quoted_line_breaks(notes, suffix, text_last, save, load, small_parts):
    rows = [(str(i * 7 % 101), f"<{notes[i % len(notes)]}>", str(i % 13)) for i in range(900)]
    columns = dict(zip(["x", "note", "y"], map(list, zip(*rows, strict=True)), strict=True))
    order = ["x", "y", "note"] if text_last else list(columns)
    loaded = load(save({name: columns[name] for name in order}, f"t.{suffix}", lineterminator="\r\n"))
    assert loaded.rows == columns
    assert len(loaded.table.parts) > 1 or suffix == "csv.gz"


def test_cells_that_hold_whole_rows_are_never_misread(save, load, small_parts):
    text = io.StringIO()
    csv.writer(text).writerows([("x", "note"), *[(i % 7, "5,a\n" * 60) for i in range(100)]])
    try:
        assert load(save(text.getvalue())).data.n_rows == 100
    except InputError as error:
        assert "quote" in str(error)
