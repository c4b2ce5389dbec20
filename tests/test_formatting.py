from steelyard.formatting import Table, format_text_table

ROWS = [["name", "value"], ["a|b\x1b", "1"]]


def test_a_text_table_aligns_columns_and_escapes_control_characters():
    assert format_text_table(ROWS).splitlines() == ["  name     value", r"  a|b\x1b  1"]


def test_a_markdown_table_also_escapes_pipes():
    assert Table("Title", ROWS).to_markdown().splitlines() == [
        "Title",
        "",
        "| name     | value |",
        "| -------- | ----- |",
        r"| a\|b\x1b | 1     |",
    ]
