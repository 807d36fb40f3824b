"""What tells apart sets of settings that are mostly alike."""

from collections.abc import Mapping, Sequence

from fclbench.spec.values import Plain


def differences(siblings: Sequence[Mapping[str, Plain]]) -> list[dict[str, Plain]]:
    """Each sibling, cut down to the keys on which they do not all agree."""
    agreed = set(siblings[0].items()).intersection(*(sibling.items() for sibling in siblings))
    return [
        {key: value for key, value in sibling.items() if (key, value) not in agreed}
        for sibling in siblings
    ]


def spelt(settings: Mapping[str, Plain]) -> str:
    """Settings as `--set` takes them."""
    return ", ".join(f"{key}={spelt_value(value)}" for key, value in settings.items())


def spelt_value(value: Plain) -> str:
    return value if isinstance(value, str) else str(value).lower()
