"""Samples, the targets that they are held to, and their Markdown and JSON forms."""

import operator
from dataclasses import asdict, dataclass, field
from statistics import median

COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass
class Figure:
    """A value, with the least and the greatest that single rounds gave."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples, summarise=median):
        return cls(summarise(samples), min(samples), max(samples))

    @classmethod
    def ratio(cls, samples, baseline):
        """Of the medians. The spread pairs each sample with the baseline of the same round."""
        rounds = [ours / theirs for ours, theirs in zip(samples, baseline, strict=True)]
        return cls(median(samples) / median(baseline), min(rounds), max(rounds))

    def __str__(self):
        value, low, high = (
            f"{number:,.0f}" if self.value >= 100 else f"{number:.2f}"
            for number in (self.value, self.low, self.high)
        )
        return value if low == high else f"{value} ({low}–{high})"


@dataclass
class Target:
    what: str
    figure: Figure
    comparison: str
    bound: float

    @property
    def met(self):
        return COMPARISONS[self.comparison](self.figure.value, self.bound)


@dataclass
class Results:
    setting: dict
    samples: dict = field(default_factory=dict)  # {measure: {contender: [one for each round]}}
    targets: list = field(default_factory=list)

    def record(self, measure, contender, value):
        self.samples.setdefault(measure, {}).setdefault(contender, []).append(value)

    def require(self, what, figure, comparison, bound):
        self.targets.append(Target(what, figure, comparison, bound))

    def ratio(self, measure, contender, baseline):
        return Figure.ratio(self.samples[measure][contender], self.samples[measure][baseline])

    def as_json(self):
        targets = [asdict(target) | {"met": target.met} for target in self.targets]
        return {"setting": self.setting, "targets": targets, "samples": self.samples}

    def as_markdown(self):
        targets = [
            (t.what, str(t.figure), f"{t.comparison} {t.bound:g}", "yes" if t.met else "**no**")
            for t in self.targets
        ]
        figures = [
            ("" if index else measure, contender, str(Figure.of(samples)))
            for measure, contenders in self.samples.items()
            for index, (contender, samples) in enumerate(contenders.items())
        ]
        parts = [
            "; ".join(f"{name}: {value}" for name, value in self.setting.items()),
            table(("Target", "Measured (range)", "Bound", "Met"), targets),
            table(("Measure", "Of", "Median (range)"), figures),
        ]
        return "\n\n".join(parts)


def table(heading, rows):
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
