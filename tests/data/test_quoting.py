import pytest

from sba_infer.data import ReadOptions, read_pairs, read_texts
from sba_infer.errors import InputError


def read(path, **options):
    return list(read_pairs(path, ReadOptions(**options), labels="binary"))


@pytest.mark.parametrize("separator", ",;\t")
def test_quoted_cells_hold_separators_quotes_and_line_breaks(saved, separator):
    content = '"a,b","say ""hi""",1\n"two\r\n\r\nlines",c,0\n'.replace(",", separator)
    assert read(saved(content)) == [(f"a{separator}b", 'say "hi"', 1), ("two\n\nlines", "c", 0)]


def test_lines_are_counted_through_cells_of_several_lines(saved):
    with pytest.raises(InputError, match="line 4: label"):
        read(saved('a,"b\nc\nd",1\ne,f,?\n'))


def test_a_tab_file_without_quoting_keeps_every_quote(saved):
    rows = [('"Go," he said', "go", 1), ('"open', 'shut"', 0), ('"whole"', '5" disk', 1)]
    rows += [('"starts', "x", 0), ('ends"', "y", 1)]
    assert read(saved("".join(f"{a}\t{b}\t{y}\n" for a, b, y in rows))) == rows


def test_a_bare_quote_shows_that_the_quoted_cell_beside_it_keeps_its_own(saved):
    assert read(saved('he said "go"\t"Go."\t1\n')) == [('he said "go"', '"Go."', 1)]


def test_a_bare_quote_far_down_a_tab_file_takes_no_other_row(saved):
    rows = read(saved("a\tb\t1\n" * 1500 + '"starts\tx\t0\nends"\ty\t1\n'))
    assert rows[1500:] == [('"starts', "x", 0), ('ends"', "y", 1)]


def test_quotes_inside_an_unquoted_csv_cell_are_text(saved):
    assert read(saved('5" disk,"Go" he said,1\n')) == [('5" disk', '"Go" he said', 1)]


@pytest.mark.parametrize(("last", "text"), [("g", "g"), ('"g, h"', "g, h"), ('size 5"', 'size 5"')])
def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(saved, last, text):
    path = saved(f'a,b,1\n"c,d,0\ne,f,1\n{last},i,0\n')
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read(path)
    assert read(path, skip_bad_rows=True) == [("a", "b", 1), ("e", "f", 1), (text, "i", 0)]


def test_a_quoted_cell_may_be_longer_than_the_csv_modules_default(saved):
    assert read(saved(f'"{"x, " * 100_000}x",b,1\n'))[0].a == "x, " * 100_000 + "x"


def test_a_line_break_at_a_cells_end_is_quoted_like_any_other(saved, tmp_path):
    content = 'q1\tq2\tlabel\n"\na"\tb\t1\nc\t"d\n"\t0\n'
    assert read(saved(content)) == [("a", "b", 1), ("c", "d", 0)]
    (tmp_path / "one.csv").write_text('a\n"b\n"\n"\n"\nc\n')
    assert list(read_texts(tmp_path / "one.csv")) == ["a", "b", "", "c"]
