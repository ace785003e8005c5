"""HTML fragments of the page. Parameters are escaped, unless they are documented as HTML."""

from collections.abc import Iterable
from html import escape

from dsmvc_jax.report.drawing import colours, svg
from dsmvc_jax.report.drawing.chart import FULL_WIDTH, Colours
from dsmvc_jax.report.formatting import truncate_names, truncate_text
from dsmvc_jax.report.panels import Panel


def render_figure(panel: Panel, drawing: str | None = None) -> str:
    """Render `panel` with its caption. `drawing` is HTML that replaces its chart."""
    return (
        f'<figure class="{"wide" if panel.chart.size[0] == FULL_WIDTH else "half"}"><figcaption>'
        f"<b>{_render_name(panel.title)}</b> {escape(panel.caption)}</figcaption>"
        f"{drawing or svg.render_html(panel.chart, panel.title)}</figure>"
    )


def render_grid(figures: Iterable[str]) -> str:
    """Lay out `figures`, which are HTML, in two columns."""
    return f'<div class="figures">{"".join(figures)}</div>'


def render_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Render a table. The entries of `rows` are HTML."""
    head = "".join(f"<th>{name}</th>" for name in render_names(header))
    body = "\n".join("<tr>" + "".join(f"<td>{entry}" for entry in row) for row in rows)
    return f'<div class="table"><table><thead><tr>{head}</thead>{body}</table></div>'


def render_list(lines: Iterable[str]) -> str:
    """Render `lines` as an unordered list."""
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def render_cluster(cluster: int, name: str, colour: Colours) -> str:
    """Render a cluster's colour and number, and its `name` if that is not the number."""
    suffix = f" {_render_name(name, name)}" * (name != str(cluster))
    return f'<span style="color:{colours.as_hex(colour)}">●</span> {cluster}{suffix}'


def _render_name(name: str, short_name: str | None = None) -> str:
    """Render `name` truncated, or as `short_name`, with the whole name as its tooltip."""
    short_name = truncate_text(name) if short_name is None else short_name
    title = "" if short_name == name else f' title="{escape(name)}"'
    return f"<bdi{title}>{escape(short_name)}</bdi>"


def render_names(names: Iterable[str]) -> list[str]:
    """Render each of `names`, truncated so that they stay distinct."""
    names = list(names)
    return list(map(_render_name, names, truncate_names(names)))
