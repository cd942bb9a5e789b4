"""Every sample of the ways in which a sandbox starts, on one logarithmic axis, as SVG."""

import math
from html import escape

from harness.base import Json

ROWS = {
    ("request_to_result_ms", "running sandbox"): "kiln: exec in a running sandbox (mTLS)",
    ("request_to_result_ms", "warm slot"): "kiln: run in a warm slot (mTLS)",
    ("request_to_result_ms", "empty pool"): "kiln: run from an empty pool (mTLS)",
    ("restore_ms", "kiln"): "kiln: restore to result",
    ("restore_ms", "firecracker"): "Firecracker: restore to result",
    ("restore_ms", "qemu"): "QEMU: restore to result",
    ("boot_ms", "kiln"): "kiln: cold boot",
    ("boot_ms", "firecracker"): "Firecracker: cold boot",
    ("boot_ms", "qemu"): "QEMU: cold boot",
}
WIDTH, LEFT, RIGHT, TOP, STEP = 820, 270, 730, 50, 26
OURS, THEIRS = "#c2410c", "#475569"


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(report: Json) -> str | None:
    """None if no start was measured."""
    found = {(row["measure"], row["subject"]): row for row in report["figures"]}
    rows = {label: found[key] for key, label in ROWS.items() if key in found}
    samples = [sample for row in rows.values() for sample in row["samples"]]
    if not samples:
        return None
    low, high = math.floor(math.log10(min(samples))), math.floor(math.log10(max(samples))) + 1
    bottom = TOP + STEP * len(rows)

    def x_of(ms: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ms) - low) / (high - low)

    where = "under emulation" if report["machine"]["accelerator"] == "tcg" else "under KVM"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 20}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 22, f"Time to a result or a ready agent, {where}. A dot is a sample.", "start"),
        text(WIDTH - 10, 22, "p50", "end"),
    ]
    for ms in (10**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x_of(ms):.0f} {TOP - 14}V{bottom - 10}" stroke="#cbd5e1"/>')
        parts.append(text(x_of(ms), bottom + 8, f"{ms:,} ms", "middle"))
    for index, (label, row) in enumerate(rows.items()):
        y, colour = TOP + STEP * index, OURS if label.startswith("kiln") else THEIRS
        dots = "".join(f'<circle cx="{x_of(ms):.1f}" cy="{y}" r="4"/>' for ms in row["samples"])
        parts.append(f'<g fill="{colour}" fill-opacity=".35">{dots}</g>')
        parts.append(text(10, y + 4, label, "start"))
        parts.append(text(WIDTH - 10, y + 4, f"{row['p50']:,.0f} ms", "end"))
    return "\n".join([*parts, "</svg>\n"])
