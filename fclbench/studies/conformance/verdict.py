"""What a check found."""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    claim: str
    """What should hold."""
    problem: str | None = None
    mend: str = ""

    def __str__(self) -> str:
        if self.problem is None:
            return f"ok    {self.claim}"
        first, _, frames = self.problem.partition("\n")
        parts = [textwrap.fill(first, 74), frames, textwrap.fill(f"To mend it: {self.mend}", 74)]
        details = textwrap.indent("\n".join(filter(None, parts)), " " * 6)
        return f"FAIL  {self.claim}\n{details}"


@dataclass(frozen=True)
class Verdict:
    strategy: str
    findings: list[Finding]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.problem is not None]

    def __bool__(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        count = len(self.failures)
        result = f"fails {count} of {len(self.findings)} checks" if count else "passes"
        return "\n".join([*map(str, self.findings), f"{self.strategy} {result}."])
