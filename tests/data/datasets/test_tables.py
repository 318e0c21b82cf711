import re

import numpy as np
import pytest

TABLES = {
    "slices": ("case,axis,slice\na,k,6\na,i,12\n", {"slices": {"k": [6], "i": [12]}}),
    "points": ("case,class,i,j,k\na,liver,7,8,5\n", {"points": [{"class": "liver", "i": 7, "j": 8, "k": 5}]}),
    "boxes": (
        "case,class,i_min,i_max,j_min,j_max,slice\na,liver,6,17,5,18,4\n",
        {"boxes": [{"class": "liver", "i": [6, 17], "j": [5, 18], "k": 4}]},
    ),
    "image_labels": ("case,slice,class\na,0,none\na,5,liver\n", {"slice_labels": {"k": {0: [], 5: ["liver"]}}}),
}
HABITS = [
    lambda text: text,
    lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
    lambda text: text.replace(",", "\t").upper(),
    lambda text: "Case list, version 2\n\n" + text.replace(",", " , ").replace("\n", ",\n,,\n"),
    lambda text: "sep=;\n" + re.sub(r"(\d+)", r"\1,0", text.replace(",", ";")),
    lambda text: re.sub(r"\d+", lambda number: f"{int(number[0]):.18e}", text),
]


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_says_what_the_manifest_would_however_it_is_saved(folder, kind):
    text, inline = TABLES[kind]
    case = {"mask": folder.volume("a.nii", folder.truth)} if kind == "slices" else {}
    expected = folder.manifest({"a": case | inline}).annotations()["a"]
    folder.manifest({"a": case}, tables={kind: "t.csv"})
    for habit in HABITS:
        folder.text("t.csv", habit(text))
        found = folder.annotations()["a"]
        assert np.array_equal(found.candidates, expected.candidates) and found.presences == expected.presences


@pytest.mark.parametrize(
    "text", ["case,class\na,liver\na.nii,tumour\nb,none\n", "case,Liver,Tumour\na,1,yes\nb,0,FALSE\nc,,\n"]
)
def test_a_case_without_an_answer_is_unlabelled_not_negative(folder, text):
    folder.manifest(dict.fromkeys("abc", {}), tables={"image_labels": folder.text("t.csv", text)})
    found = folder.annotations()
    assert [presence.label for presence in found["a"].presences] == [1, 2]
    assert not found["b"].candidates[1:].any()
    assert found["c"].candidates.all() and not found["c"].presences


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("points", "case;class;i;j;k\n\n001;liver;7,5;8;5", "t.csv, line 3: i is '7,5'"),
        ("points", "case;class;i;j;k\n001;liver;1.000;8;5", "line 2: i is '1.000'"),
        ("points", "case,class,i,j,k\n001,liver,7,0,8,5", "beyond the last column"),
        ("points", "case,class,i,j,k\n1,liver,7,8,5", "leading zeros"),
        ("points", "case,class,i,k\n001,liver,7,8", "no column j"),
        ("points", "case,class,i,x,j\n001,liver,7,8,9", "two columns for i"),
        ("points", "001,liver,7,8,5", "no header line"),
        ("slices", "case,axis,slice\n001,axial,5", "axis is 'axial'"),
        ("slices", "case,slice\nb,5", "001: it has a mask, but no row"),
        ("image_labels", "case,class\n001,", "Write none"),
        ("image_labels", "case,liver,tumour\n001,1,", "tumour is ''"),
        ("image_labels", "case,class\n001,liver\n001,none", "line 3: this row gives none"),
        ("image_labels", "case,slice no,class\n001,3,none", "Call it slice"),
    ],
)
def test_what_is_ambiguous_is_refused(folder, kind, text, message):
    case = {"mask": folder.volume("a.nii", folder.truth)}
    folder.manifest({"001": case, "b": case}, tables={kind: folder.text("t.csv", text)})
    assert message in folder.refusal()
