"""A choice of columns or flags is obeyed or refused, never ignored."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from dsmvc_jax.cli import options
from dsmvc_jax.io import read_views
from tests.io.helpers import GROUPS, PROTEIN, RNA, assert_frames, assert_views, get_error_message

SHEET = RNA.join(PROTEIN).assign(day=["2020-01-05", "2020-02-11"] * 15, label=GROUPS)
BLOCKS = ["rna=all.csv:g*", "protein=all.csv:p1,p2, p3"]


@pytest.fixture(autouse=True)
def saved_files(use_temporary_directory):
    SHEET.to_csv("all.csv", index_label="id")
    np.save("a.npy", RNA)


def test_blocks_of_one_table_are_views_and_it_is_parsed_once():
    with mock.patch("pandas.read_csv", wraps=pd.read_csv) as read_csv:
        data = read_views(BLOCKS)
    assert read_csv.call_count == 1
    assert list(data.views) == ["rna", "protein"]
    assert_frames(data, RNA, PROTEIN)
    assert data.labels.tolist() == GROUPS.tolist()
    assert_frames(read_views(["all.csv:g1,g2"]), RNA[["g1", "g2"]])


@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_new_table_is_cut_into_the_fitted_blocks(n_rows):
    layout = read_views(BLOCKS).layout
    SHEET[:n_rows].drop(columns="label").to_csv("new.csv", index_label="id")
    for files in (["new.csv"], [block.replace("all", "new") for block in BLOCKS]):
        new = read_views(files, like=layout)
        assert list(new.views) == ["rna", "protein"]
        assert_frames(new, RNA[:n_rows], PROTEIN[:n_rows])
    RNA[:n_rows].to_csv("new.csv", index_label="id")
    assert_frames(read_views(["new.csv"], like=layout), RNA[:n_rows])


def test_blocks_of_features_in_rows():
    RNA.join(PROTEIN).T.to_csv("all.csv", index_label="gene")
    assert_frames(read_views(BLOCKS, items_in="columns"), RNA, PROTEIN)


@pytest.mark.parametrize("index", [True, False])
def test_a_row_with_nothing_in_any_block_is_left_out_and_named(index):
    sheet = SHEET.copy()
    sheet.iloc[2, :7] = np.nan
    sheet.to_csv("all.csv", index=index)
    SHEET[["g1"]].to_csv("more.csv", index=index)
    data = read_views(BLOCKS, annotate="more.csv")
    assert_views(data, RNA.drop("s2"), PROTEIN.drop("s2"))
    assert data.annotations["g1"].tolist() == RNA.drop("s2")["g1"].tolist()
    assert f"no value in any view: '{'s2' if index else 3}'" in data.notes[2]


@pytest.mark.parametrize("ignore", ["p*", "p1,p2,p3", ["p1,p2", "p3"]])
def test_ignore(ignore):
    data = read_views(["all.csv"], ignore=ignore)
    assert_frames(data, RNA)
    assert "'p1', 'p2', 'p3', 'day'" in data.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        ["2020-01-05", "2020-02-11"],
        ["5/1/20", "11/2/20"],
        ["05.01.2020 10:30", "11.02.2020 9:00"],
        ["5 Jan 2020", "Feb 11, 2020"],
        ["5 Jan 2020", "11 Jan 2020"],  # not numbers with the unit "Jan 2020"
        ["10:30:00", "9:15 PM"],
        ["Not enough blood for isotopes.", "The nest was never seen full.", *[None] * 4],
    ],
)
def test_dates_and_remarks_are_no_features(values):
    RNA.assign(visit_date=43835, extra=(values * 15)[:30]).to_csv("all.csv")
    assert_frames(read_views(["all.csv"]), RNA)


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        (["all.csv:g1,q*"], {}, "no column 'q*'; it has 'id', 'g1'"),
        (["all.csv:g1,day"], {}, "'day' holds dates"),
        (["all.csv"], {"ignore": "Day"}, "--ignore has 'Day'"),
        (["all.csv"], {"match_ids": "yes"}, "loose or exact"),
        (["all.csv"], {"header": "maybe"}, "true or false"),
        (["all.csv", "a.npy"], {"label_column": "a=label"}, "a.npy has no such column"),
        (["a.npy:x"], {}, "a.npy has no 'x'"),
        (["a.npy"], {"header": True}, "--header is True"),
        (["a.npy"], {"id_column": "first"}, "--id_column is 'first'"),
    ],
)
def test_a_choice_that_cannot_be_obeyed_is_refused(files, flags, message):
    assert message in get_error_message(files, **flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["--header", "--items_in=all=rows", "--items_in=a=rows", "--ignore=p*"],
        ["--header=all=true", "--id_column=all=id", "--ignore=p1", "--ignore=p2,p3"],
    ],
)
def test_the_flags_of_the_command(flags):
    files, flag_values = options.parse_arguments(["fit", *flags, "all.csv", "a.npy"])
    assert_frames(read_views(files, **options.get_reader_arguments(flag_values)), RNA, RNA)
