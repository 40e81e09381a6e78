"""A line of the benchmark's result."""

from dataclasses import dataclass, field


@dataclass
class Row:
    work: str
    value: float
    unit: str
    beside: str = ""
    # None where the other side could not be measured.
    other: float | None = None
    ratio: float | None = None
    # The least that the ratio should be.
    goal: float | None = None
    met: bool | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.other and self.ratio is None:
            self.ratio = self.value / self.other
        if self.goal and self.ratio is not None:
            self.met = self.ratio >= self.goal
