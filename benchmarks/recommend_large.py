"""Fifty million interactions on one machine."""

from benchmarks.measure import duration, print_table
from benchmarks.recommend_scale import MILLION, fits


def main() -> None:
    rows, models = [], ("als", "auto")
    for kind in ("purchases", "ratings"):
        for model, (seconds, peak) in zip(
            models, fits(kind, 50 * MILLION, 200_000, *models), strict=True
        ):
            rows.append([kind, model, duration(seconds), f"{peak:.2f} GB"])
    print_table(
        "50 million rows of 1.25 million users and 200,000 items, from a CSV file",
        ["rows", "model", "fit", "peak memory (target for als: 8 GB)"],
        rows,
    )


if __name__ == "__main__":
    main()
