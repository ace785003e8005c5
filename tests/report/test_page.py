import json
import re
import shlex
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dsmvc_jax import report
from dsmvc_jax.analysis.markers import Features, find_markers
from dsmvc_jax.report import formatting
from dsmvc_jax.report.explorer import format_level_command
from dsmvc_jax.report.levels import select_levels
from dsmvc_jax.report.views import ViewResult
from tests.report.results import BARE, make_result, make_verdict

pytestmark = pytest.mark.filterwarnings("error")

ODD_NAMES = ('"><script>1</script>', r"$\nope^$", "基因", "a" * 5000, "x\0\udcff", "_*[a](b)*_`c`")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links, self.figures = [], [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        self.figures += [value for name, value in attributes if name == "aria-label"]

    def handle_data(self, text):
        if self.lasttag not in ("style", "script"):
            self.texts.append(text)


@pytest.fixture
def render_page(tmp_path):
    def parse(result):
        report.write_report(result, tmp_path / "report.html")
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"base64,[^\"]*", "", html))
        json.dumps(result.summary(), allow_nan=False)
        return Parsed(html)

    return parse


def test_names_stay_text_and_nothing_is_fetched(render_page):
    options = {"ids": ODD_NAMES * 20, "cluster_names": ODD_NAMES[:4], "edits": ODD_NAMES[:1]}
    page = render_page(
        make_result(names=ODD_NAMES, **options, verdict=make_verdict(sentences=ODD_NAMES[:1] * 2))
    )
    assert page.tags.count("script") == 2  # the data and the page's own code
    assert page.links and all(link.startswith("data:image/png") for link in page.links)
    for name in [*ODD_NAMES[:3], "a" * 24 + "…" + "a" * 23]:
        assert page.texts.count(name) >= 5


def test_names_stay_text_in_the_methods(tmp_path):
    report.write_methods(make_result(names=(*ODD_NAMES, "a\n# b", "os_months")), tmp_path / "m.md")
    text = (tmp_path / "m.md").read_text(encoding="utf-8")
    rendered = Parsed(MarkdownIt().render(text))
    assert set(rendered.tags) == {"h1", "h2", "p", "ul", "li"} and rendered.tags.count("h1") == 1
    assert all(f'"{name}"' in rendered.text for name in (*ODD_NAMES[:4], ODD_NAMES[5]))
    for words in ("os_months", "It was scaled.", "They voted.", "optimistic", "Mantel N", "SciPy"):
        assert words in text


def test_the_verdict_is_first_and_the_losses_last(render_page):
    page = render_page(make_result())
    assert "Clustering report The groups are firm.So is their number. 110 items" in page.text
    assert page.figures[-1] == "Training" and "model.select_level(4)" in page.text
    expected = {"Coarser and finer levels", "Consensus", "Survival", "Batches", "Map by batch"}
    assert expected | {"Heatmap", "Map by rna", "Agreement between networks"} < set(page.figures)


def test_methods_state_what_was_done(tmp_path):
    result = make_result(parameters={"n_clusters": 6}, edits=["Level 4 was selected."])
    report.write_methods(result, tmp_path / "methods.md")
    text = (tmp_path / "methods.md").read_text(encoding="utf-8")
    assert "asked for 6 clusters" in text and "Level 4 was selected. The result has 4" in text
    assert "90 nearest neighbours" in text and "exact t-SNE" not in text and "chosen" not in text


def test_the_cluster_table_shows_what_the_verdict_judged(render_page):
    verdict = SimpleNamespace(**vars(make_verdict()) | {"reliable_clusters": (0,), "firm_level": 2})
    result = make_result(verdict=verdict, separation=np.arange(4) < 2, null_scores={})
    text = render_page(result).text
    assert "0501.00yesyes" in text and "1300.83yesno" in text and "k2, firm" in text
    assert result.summary()["verdict"]["reliable_clusters"] == [0]


def test_the_level_command_is_quoted_for_a_shell(tmp_path):
    path = tmp_path / "my 'run'; $HOME"
    expected = ["dsmvc", "edit", str(path), "--level=3", f"--out={path}-k3"]
    assert shlex.split(format_level_command(path, 3)) == expected


@given(st.integers(2, 100), st.integers(2, 100))
def test_few_levels_are_shown_with_the_result_and_its_neighbours(k, firm_level):
    levels = range(2, 3 * k + 1)
    selected = select_levels(levels, k, {level: 1 / level for level in levels}, firm_level)
    assert {k - 1, k, k + 1, firm_level} & set(levels) <= set(selected) <= set(levels)
    assert min(len(levels), 8) <= len(selected) <= 12 and selected[-1] > 1.4 * k


@given(st.lists(st.text("ab\n\0", max_size=40), max_size=12))
def test_truncated_names_stay_distinct(middles):
    names = [f"{'x' * 30}{middle}{'y' * 30}" for middle in middles]
    short_names = formatting.truncate_names(names)
    assert len(set(short_names)) == len(set(names)) and all(len(n) <= 53 for n in short_names)


def test_truncated_names_show_where_they_differ():
    names = [
        f"How often in the last month did you feel {word} while you were at your work?"
        for word in ("tired", "angry")
    ]
    first, second = formatting.truncate_names(names)
    assert "tired" in first and "angry" in second


def test_no_groups_are_never_called_groups(render_page):
    text = render_page(make_result(has_clear_groups=False, verdict=make_verdict("none"))).text
    assert "are divided into 4 clusters" in text and "no sign of real groups" in text


def test_members_that_agree_are_not_shown(render_page):
    result = make_result()
    alike = make_result(member_labels=np.tile(result.labels[:, None], 4))
    assert "Agreement between networks" not in render_page(alike).figures


@pytest.mark.parametrize("sizes", [[3], [2, 1], [8] * 45])
def test_extreme_results_have_a_page(render_page, sizes):
    assert f"{sum(sizes)} items form {len(sizes)} cluster" in render_page(make_result(sizes)).text


def test_an_earlier_releases_result_lacks_only_the_new_parts(render_page):
    page = render_page(make_result(**BARE, has_clear_groups=False))
    assert "no clear groups" in page.text and "gaps prove nothing" in page.text
    assert not {"Consensus", "True labels", "Number of clusters"} & set(page.figures)
    assert "Only 1 of the 2 clusters have items." in make_result([3], n_clusters=2).findings


def test_markers_read_in_the_users_units(render_page):
    labels = make_result([50, 50]).labels
    values = np.column_stack(
        [np.where(labels, 192.2, 217.1), (labels == 0) | (np.arange(100) == labels.argmax())]
    )
    markers = find_markers(
        Features(values, ["flippers (mm)", "island=Biscoe"]), labels, np.array([50, 50])
    )
    text = render_page(
        make_result(
            [50, 50],
            levels={},
            views={"v": ViewResult(1, None, 0, 0, markers, dict.fromkeys([0, 1], np.zeros(100)))},
        )
    ).text
    assert "▲ flippers (mm) 217, against 192" in text and "▲ island=Biscoe 100%, against 2%" in text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5076.2, 3711], ["5,076", "3,711"]),
        ([1e6 + 0.5, 1e6 + 0.2], ["1,000,000.5", "1,000,000.2"]),
        ([3.14159, -0.0001], ["3.14", "0.00"]),
        ([2e-9, 1e-9], ["2e-09", "1e-09"]),
    ],
)
def test_numbers_have_digits_enough_to_differ(values, expected):
    assert formatting.format_numbers(values) == expected
