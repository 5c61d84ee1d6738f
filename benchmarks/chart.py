"""Draws a saved run: `python -m benchmarks.chart RESULTS.json CHART.svg`."""

from pathlib import Path

import click
import matplotlib
from matplotlib.figure import Figure

from benchmarks.results import Run

# The page shows through, so each colour has to stand out from both white and near black.
INK, AHEAD, BEHIND = "#777f89", "#2f81f7", "#d9730d"
WIDTH_INCHES, ROW_INCHES = 6.4, 0.22
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",  # Text as text, and not as outlines.
    "svg.hashsalt": "fusec",  # The same run gives the same file.
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def draw(run: Run) -> Figure:
    """A bar for each row that counts towards a mean, under the name of its group."""
    groups = run.groups()
    lines = sum(1 + len(results) for results in groups.values())
    figure = Figure(figsize=(WIDTH_INCHES, 0.6 + ROW_INCHES * lines), layout="constrained")
    axes = figure.subplots()
    labels: list[str] = []
    for group, results in groups.items():
        labels.append(group.capitalize())
        for result in results:
            ratio, line = result.ratio, len(labels)
            axes.barh(line, ratio, height=0.7, color=AHEAD if ratio >= 1 else BEHIND)
            beyond_the_line = (max(ratio, 1), line)
            axes.annotate(
                f"{ratio:.2f}", beyond_the_line, (4, 0), textcoords="offset points", va="center"
            )
            labels.append(result.name)
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_yticks(range(lines), labels)
    for label in axes.get_yticklabels():
        if label.get_text().lower() in groups:
            label.set_fontweight("bold")
    axes.set_ylim(lines - 0.4, -0.6)
    axes.margins(x=0.1)
    axes.set_xlabel("The fastest peer's time over fusec's: above 1, fusec is faster")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("chart", type=click.Path(dir_okay=False, path_type=Path))
def main(results: Path, chart: Path) -> None:
    """Draw the ratios in RESULTS, which `--json` saved, to the SVG file CHART."""
    run = Run.load(results)
    if not run.groups():
        raise click.ClickException(f"{results} has no row with a ratio that counts towards a mean")
    with matplotlib.rc_context(STYLE):
        draw(run).savefig(chart, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
