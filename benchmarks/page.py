"""The benchmarks' page in the docs, and the README's chart of its headline ratios."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
PAGE = DOCS / "benchmarks.md"


def headline(label: str, ratio: float) -> None:
    """Mark a ratio for the chart, in a comment that a reader of the page does not see."""
    print(f"\n<!-- chart: {label} = {ratio:.2f} -->")


def replace_tables(suite: str, tables: str) -> None:
    before, _, rest = PAGE.read_text().partition(f"<!-- {suite} -->\n")
    _, end, after = rest.partition(f"<!-- end of {suite} -->")
    if not end:
        raise ValueError(f"{PAGE} has no place for the suite {suite}.")
    PAGE.write_text(f"{before}<!-- {suite} -->\n{tables}\n{end}{after}")


def draw_chart() -> None:
    import matplotlib
    from matplotlib.figure import Figure

    found = re.findall(r"<!-- chart: (.*) = ([\d.]+) -->", PAGE.read_text())
    labels, ratios = zip(
        *sorted(((label, float(ratio)) for label, ratio in found), key=lambda pair: pair[1]), strict=True
    )
    figure = Figure(figsize=(8, 0.32 * len(labels) + 0.7), layout="constrained")
    axes = figure.add_subplot(
        xscale="log",
        xlim=(min(1, *ratios) / 2.5, 2.5 * max(ratios)),
        xlabel="Times as fast as the peer, on 2 cores",
    )
    colors = ["#2a6fb0" if ratio >= 1 else "#c8552d" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colors, height=0.65)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.bar_label(
        bars, [f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}x" for ratio in ratios], padding=3
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})
