import numpy as np
import pytest

from steelyard.errors import SteelyardError
from steelyard.preferences.parsing import make_schedule
from tests.preferences.helpers import CSV_TEXT, OBJECTIVES, get_weights, write_csv_file


@pytest.mark.parametrize(
    "text",
    [
        CSV_TEXT,
        "\ufeffStep;Cost;CARBON;Wear\r\n\r\n0;1;0;0\r\n;;;\r\n5.000;0,5;0,25;0,25\r\n",
        'Priorities, 2nd draft\n\nstep,cost,carbon,wear,\n0,1,0,0,\n"5,000",0.5,0.25,0.25,\n',
        "wear\tstep\tcarbon\tcost\r25%\t5e3\t25%\t50%\r0\t0\t0\t1\r",
        "step, cost, carbon, wear, remarks\n0, 9, 0, 0, until week 2\n5 000, 2, 1, 1\n",
        "sep=;\nstep;cost;carbon;wear\n0;1;0;0\n5000;1,250;0,625;0,625\n",
    ],
)
def test_spreadsheet_dialects_give_the_same_schedule(tmp_path, text):
    rows = get_weights(str(write_csv_file(tmp_path, text)), [0, 4999, 5000, 10**9])
    assert rows.tolist() == [[1, 0, 0]] * 2 + [[0.5, 0.25, 0.25]] * 2


def test_a_long_csv_is_parsed_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("steelyard.preferences.weights_csv._CHUNK_CELLS", 30)
    text = "step;cost;wear\n" + "".join(f"{step};1,500;{step}\n" for step in range(200, 0, -1))
    text += "0;0,25;0\n"  # Only this row determines the decimal mark.
    schedule = make_schedule(write_csv_file(tmp_path, text), OBJECTIVES, 0)
    assert schedule.steps.tolist() == list(range(201))
    assert schedule.get_weights([0, 6]).tolist() == np.float32([[1, 0, 0], [0.2, 0, 0.8]]).tolist()
    for row, message in [("150;1;1", "Step 150 is duplicated"), ("300;1;x", "The column 'wear'")]:
        with pytest.raises(SteelyardError, match=f"Line 203: {message}"):
            make_schedule(write_csv_file(tmp_path, text + row), OBJECTIVES, 0)


def test_headers_are_literal_and_missing_objectives_get_zero_weight(tmp_path):
    path = write_csv_file(tmp_path, 'step,"CO₂, kg",\'=1+1\n0,1,3\n')
    assert get_weights(path, [0], objectives=("=1+1", "cost", "CO₂, kg")).tolist() == [
        [0.75, 0, 0.25]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step;cost;wear\n0;1,500;2\n", r"Line 2.*'1,500'.*Write 1\.5000 or 1500"),
        ("step,cost,wear\n0,0,5,0,5\n", "Line 2.*no header"),
        ("step,cots,wear\n0,1,1\n", "Did you mean 'cost'"),
        ("step,cost,Cost\n0,1,1\n", "two columns for 'cost'"),
        ("step,cost,wear\n0,1,\n", "Line 2.*'wear' contains ''"),
        ("step,cost\n10,1\n", "row for step 0"),
        (CSV_TEXT + "\n5000,1,1,1\n", "Line 5.*is duplicated"),
        (CSV_TEXT + "7.5,1,1,1\n", "Line 4.*non-negative integer"),
        (CSV_TEXT + "nan,1,1,1\n", "Line 4.*non-negative integer"),
        (CSV_TEXT + "6000,0,0,0\n", "Line 4.*all zero"),
        ("cost,wear\n1,1\n", "'step' column"),
        (CSV_TEXT.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_invalid_or_ambiguous_csv_is_rejected_with_its_line_number(tmp_path, text, message):
    with pytest.raises(SteelyardError, match=message):
        make_schedule(write_csv_file(tmp_path, text), OBJECTIVES, 0)
