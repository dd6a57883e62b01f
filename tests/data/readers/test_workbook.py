from io import BytesIO

import openpyxl
import pytest

from hrgx.errors import InputError

HEADER = ["Particle", "Yield", "Error", "Centrality"]


def build_workbook(edit_sheet=lambda sheet: None, **sheets):
    workbook, content = openpyxl.Workbook(), BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit_sheet(sheet)
    workbook.save(content)
    return content.getvalue()


def test_a_cell_formatted_as_a_percentage_is_relative(open_content):
    rows = [["Run 3"], [], HEADER, ["π+", 50, 0.08, "0–5%"], [2212, "5.5", 0.08, "0-5"]]
    data = open_content(
        build_workbook(lambda sheet: setattr(sheet["C4"], "number_format", "0%"), data=rows), "book.xlsx"
    )
    assert data["sys"].to_series().to_dict() == {"pi+": 4, "p": 0.08}


def test_sheets_are_merged_and_skipped_sheets_warn(open_content):
    content = build_workbook(
        notes=[["From the paper"]], a=[HEADER, ["p", 5, 1, "0-5"]], b=[HEADER, ["p", 4, 1, "5-10"]]
    )
    with pytest.warns(UserWarning, match="sheet 'notes': no header"):
        assert open_content(content, "book.xlsx")["value"].values.tolist() == [[5], [4]]
    assert open_content(content, "book.xlsx", tables="b")["value"] == 4


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["p", 5, "=B2/10", "0-5"], "formula in C2 has no stored result"),
        (["p", 5, "#N/A", "0-5"], "C2 contains the error #N/A"),
        (["p", 5, 1, openpyxl.utils.datetime.from_excel(45422)], "is a date"),
    ],
)
def test_invalid_cells_raise_with_the_sheet_and_row(open_content, row, message):
    with pytest.raises(InputError, match=f"sheet 'data', row 2.*{message}"):
        open_content(build_workbook(data=[HEADER, row]), "book.xlsx")


def test_unsupported_workbook_format_raises(open_content):
    with pytest.raises(InputError, match=r"Save it as \.xlsx or CSV"):
        open_content("species,value,error", "old.xls")


def test_merged_cells_apply_to_every_row(open_content):
    def merge_cells(*references):
        return lambda sheet: [sheet.merge_cells(reference) for reference in references]

    rows = [["Yields"], HEADER, ["p", 5, 1, "0-5"], ["K+", 9, 1], ["p", 4, 1, "5-10"], ["K+", 7, 1]]
    data = open_content(build_workbook(merge_cells("A1:D1", "D3:D4", "D5:D6"), data=rows), "book.xlsx")
    assert data["value"].values.tolist() == [[5, 9], [4, 7]]
    with pytest.raises(InputError, match="row 2: '5 ± 1' spans several columns"):
        open_content(
            build_workbook(merge_cells("B2:C2"), data=[["species", "0-5", "5-10"], ["p", "5 ± 1"]]), "book.xlsx"
        )
