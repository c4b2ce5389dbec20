import csv

import numpy as np

from steelyard.storage.csv_files import write_csv


def test_text_cells_are_escaped_against_formula_injection(tmp_path):
    write_csv(tmp_path / "table", ["=1+1", "CO₂, kg", "\t@sum"], [[np.float32(-1.5), "-x", np.nan]])
    with (tmp_path / "table").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [["'=1+1", "CO₂, kg", "'\t@sum"], ["-1.5", "'-x", ""]]
