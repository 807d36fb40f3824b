"""A whole run as JSON: all that decides its result, and nothing else."""

import re
from hashlib import sha256
from pathlib import Path

from fclbench.spec.settings import Settings
from fclbench.spec.values import Plain, Spec


class RunSpec(Spec):
    scenario: str
    scenario_version: int
    profile: str
    strategy: str
    seed: int
    settings: Settings
    strategy_settings: dict[str, Plain]
    data_fingerprint: str
    strategy_digest: str
    engine_digest: str
    device_type: str
    overrides: tuple[str, ...] = ()
    """The settings in which it departs from its profile. They only label the run."""

    @property
    def label(self) -> str:
        return f"{self.scenario} {self.strategy} seed {self.seed}"

    @property
    def total_rounds(self) -> int:
        assert self.settings.tasks is not None, "a run's settings are resolved"
        return self.settings.tasks * self.settings.rounds

    @property
    def all_settings(self) -> dict[str, Plain]:
        own = {f"{self.strategy}.{name}": value for name, value in self.strategy_settings.items()}
        return self.settings.model_dump() | own

    def folder(self, out: Path) -> Path:
        """Named by a digest of everything, so no change reuses or overwrites another result."""
        digest = sha256(self.model_dump_json(exclude={"overrides"}).encode()).hexdigest()[:16]
        names = (
            re.sub(r"[^\w-]", "_", n)[:60] for n in (self.scenario, self.profile, self.strategy)
        )
        return out.joinpath(*names, f"seed{self.seed}-{digest}")
