"""The engines' times, and their ratios as rows and as a table."""

import statistics
from dataclasses import asdict, dataclass, field

from engines import Case, precision_of
from processes import Json

# What an engine may time, by its key in the engine's JSON. Only like is compared with like.
MEASURES = {"step_ms": "on the device", "round_trip_ms": "host to host"}


@dataclass
class Series:
    """One engine's times on one case, by measure and a round at a time. Only the first round has cold caches."""

    times: dict[str, list[float]] = field(default_factory=dict)
    first_step_s: float | None = None
    settings: str | None = None
    failure: str | None = None

    def add(self, result: Json) -> None:
        if not self.times:
            self.first_step_s, self.settings = result["first_step_s"], result.get("settings")
        for measure in MEASURES:
            if measure in result:
                self.times.setdefault(measure, []).append(result[measure])


Results = dict[Case, dict[str, Series]]


def summarise(results: Results) -> list[Json]:
    """A row for each case, measure and engine. `ratio` is the median over rounds of its time over autoenc's."""
    rows = []
    for case, engines in results.items():
        for measure in MEASURES:
            ours = engines["autoenc"].times.get(measure, [])
            for engine, series in engines.items():
                if times := series.times.get(measure):
                    ratios = [theirs / own for theirs, own in zip(times, ours, strict=False)]
                    row = asdict(case) | {"engine": engine, "measure": measure, "ms": times}
                    row |= {"median_ms": statistics.median(times), "ratio": statistics.median(ratios) if ours else None}
                    rows.append(row | {"first_step_s": series.first_step_s, "settings": series.settings})
    return rows


def failures(results: Results) -> dict[str, list[str]]:
    """Each reason for missing times, with its cases."""
    found: dict[str, list[str]] = {}
    for case, engines in results.items():
        for engine, series in engines.items():
            if series.failure:
                state = "stopped early" if series.times else "not measured"
                found.setdefault(f"{engine}, {state}: {series.failure}", []).append(str(case))
    return found


def table(results: Results) -> str:
    """The measured rows as Markdown, and under them the reasons for the others."""
    lines = [["Workload", "Size", "Precision", "Timed", "Engine", "ms", "Range", "Rounds", "Ratio", "First step, s"]]
    for row in summarise(results):
        case, times = Case(row["workload"], row["precision"], row["batch"], row["size"]), row["ms"]
        engine = row["engine"] + (f" ({row['settings']})" if row["settings"] not in (None, "default") else "")
        what = [case.workload, case.extent, precision_of(row["engine"], case), MEASURES[row["measure"]], engine]
        step = [f"{row['median_ms']:.3f}", f"{min(times):.3f} to {max(times):.3f}", str(len(times))]
        ratio = "" if row["ratio"] is None else f"{row['ratio']:.2f}"
        lines.append([*what, *step, ratio, f"{row['first_step_s']:.2f}"])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    text += ["", "Ratio is an engine's time over autoenc's for the same thing: above 1, autoenc is the faster."]
    return "\n".join(text + [f"- {failure} ({', '.join(cases)})" for failure, cases in failures(results).items()])
