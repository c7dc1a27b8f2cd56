"""The speedups as a bar chart in SVG."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

from tools.bench.report import Record, speedup_of

ROW, LEFT, WIDTH, TOP = 17, 360, 420, 50
COLORS = {"8-bit": "#1f6fb2", "float": "#d9822b"}


def draw_chart(setting: Record, records: Sequence[Record]) -> str:
    bars = [
        ("8-bit" if record["quantized"] else "float", -speedup, Path(record["model"]).name, record["fastest_peer"])
        for record in records
        if (speedup := speedup_of(record))
    ]
    most = math.ceil(max((-bar[1] for bar in bars), default=1))
    bottom = TOP + ROW * len(bars)
    title = f"Times as fast as the fastest peer: {setting['threads']} thread(s), {setting['cpu']}"
    parts = [f'<text x="10" y="20" font-size="13" font-weight="bold">{escape(title)}</text>']
    for index, (kind, color) in enumerate(COLORS.items()):
        parts.append(f'<text x="{LEFT + 50 * index}" y="40" fill="{color}" font-weight="bold">{kind}</text>')
    for tick in range(most + 1):
        x = LEFT + WIDTH * tick / most
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{"#555" if tick == 1 else "#e4e4e4"}"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 14}" text-anchor="middle">{tick}x</text>')
    for row, (kind, negated, name, peer) in enumerate(sorted(bars)):
        y, length = TOP + ROW * row, WIDTH * -negated / most
        parts.append(f'<text x="{LEFT - 6}" y="{y + 12}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y + 2}" width="{length:.0f}" height="{ROW - 4}" fill="{COLORS[kind]}"/>')
        parts.append(f'<text x="{LEFT + length + 4:.0f}" y="{y + 12}">{-negated:.2f} {escape(peer)}</text>')
    size = f'width="{LEFT + WIDTH + 130}" height="{bottom + 24}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
