"""Made-up people for a first try."""

import csv
import io
import random
from pathlib import Path

from daskcluster.errors import InputError

# Height in cm, weight in kg and share of the people: small, medium and large.
BUILDS = [(158, 53, 0.3), (172, 71, 0.45), (186, 92, 0.25)]


def write_example(path: str, rows: int, seed: int) -> None:
    draw = random.Random(seed)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["customer_id", "height_cm", "weight_kg"])
    builds = draw.choices(BUILDS, [share for _, _, share in BUILDS], k=rows)
    for number, (height, weight, _) in enumerate(builds, 1):
        taller = draw.gauss(0, 3.5)
        heavier = 0.5 * taller + draw.gauss(0, 0.06 * weight)
        writer.writerow([number, round(height + taller, 1), round(weight + heavier, 1)])

    file, content = Path(path), text.getvalue().encode()
    try:
        if file.exists() and file.read_bytes() != content:
            raise InputError(f"{path} exists and holds something else; choose another name.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
