"""The ratios that have a target, as bars."""

from collections.abc import Sequence
from html import escape

from firn_tools.bench.base import Result

LABELS, UNIT, LONGEST, ROW = 470, 100, 3.2, 22


def draw(results: Sequence[Result]) -> str:
    rows: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        if result.target:
            rows.setdefault((result.work, result.baseline), []).append(result)
    width, height = LABELS + int(UNIT * LONGEST) + 50, ROW * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="8" y="15">Time over the baseline. Dark: a folder. Light: MinIO. Red: the target.</text>',
    ]
    for number, ((work, baseline), bars) in enumerate(rows.items()):
        top = ROW * (number + 1) + 6
        parts.append(
            f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(work)} / {escape(baseline)}</text>'
        )
        target = bars[0].target or 0
        scale = min(1, int(LONGEST) / target)  # A row whose target would lie off the chart is shrunk to fit.
        for bar in bars:
            y, length = top + (10 if bar.is_remote else 1), UNIT * min(bar.ratio * scale, LONGEST)
            colour = "#9cc3e6" if bar.is_remote else "#1f5f99"
            parts.append(f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="8" fill="{colour}"/>')
            parts.append(f'<text x="{width - 40}" y="{y + 8}" font-size="9">{bar.ratio:.2f}</text>')
        parts.append(f'<rect x="{LABELS + UNIT * target * scale:.0f}" y="{top}" width="2" height="19" fill="#c0392b"/>')
    return "\n".join([*parts, "</svg>\n"])
