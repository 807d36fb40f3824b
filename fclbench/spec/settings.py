"""The settings of a run, which `--set` and scenario files write, with their limits."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fclbench.errors import unknown
from fclbench.spec.values import AnyCase, Plain, Real, Spec, Whole, checked

Setting = Literal["task", "class", "domain"]

# Rows are ranked together even when these differ. All other settings make up the protocol.
OUTSIDE_PROTOCOL = frozenset({"lr", "eval_every", "precision", "threads"})

# What a setting was in the runs that were recorded before it existed.
ADDED_LATER: dict[str, Plain] = {"online": False}

# The settings that a change of the key may change with it.
FOLLOWERS = {"model": ("pretrained", "image_size", "lr"), "online": ("epochs", "participation")}


def _all_is_none(value: object) -> object:
    return None if str(value).lower() in ("all", "none") else value


class Settings(Spec):
    setting: Annotated[Setting, AnyCase] = "class"
    """The model chooses among the task's classes, those seen so far, or all."""
    tasks: Whole | None = Field(default=None, ge=1, le=1_000)
    """The number of tasks."""
    clients: Whole = Field(default=3, ge=1, le=100_000)
    """The number of clients."""
    alpha: Real = Field(default=1.0, ge=1e-6, le=1e12)
    """The Dirichlet concentration: the smaller, the less alike the clients."""
    participation: Real = Field(default=1.0, gt=0, le=1)
    """The share of clients sampled in each round."""
    rounds: Whole = Field(default=5, ge=1, le=100_000)
    """Rounds per task."""
    epochs: Whole = Field(default=1, ge=1, le=10_000)
    """Passes over a client's data per round."""
    online: bool = False
    """Whether a task is one pass over its images, with the batches spread over its rounds."""
    batch_size: Whole = Field(default=32, ge=1, le=65_536)
    """Images per step."""
    optimizer: Annotated[Literal["sgd", "adam"], AnyCase] = "sgd"
    """Plain SGD or Adam, made afresh in each round."""
    lr: Real = Field(default=0.03, gt=0, le=1e30)
    """The learning rate."""
    model: str = "cnn4"
    """The network."""
    pretrained: bool | None = None
    """Whether the network starts from ImageNet weights."""
    image_size: Whole = Field(default=32, ge=1, le=1_024)
    """The side, in pixels, to which images are resized."""
    inputs: Whole | None = Field(default=None, ge=1)
    """The length of a feature vector, which the data decides; None for images."""
    augment: bool = False
    """Whether training images are randomly cropped and flipped."""
    memory: Whole = Field(default=100, ge=0, le=10_000_000)
    """The most images that a client may keep."""
    max_train: Annotated[Annotated[Whole, Field(ge=1)] | None, BeforeValidator(_all_is_none)] = None
    """The most training images per task, or `all`."""
    eval_every: Whole = Field(default=0, ge=0, le=100_000)
    """Rounds between scores; 0 scores at task ends only."""
    precision: Annotated[Literal["float32", "bfloat16", "float64"], AnyCase] = "float32"
    """The arithmetic; bfloat16 keeps float32 weights."""
    threads: Whole = Field(default=1, ge=1, le=1_024)
    """Processor threads per client."""

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        for key in sorted(values.keys() - cls.model_fields.keys()):
            refusal = unknown("setting", key, cls.model_fields)
            raise ValueError(f"{refusal} A strategy's own setting is written STRATEGY.NAME.")
        return values

    @model_validator(mode="after")
    def _is_of_a_workable_size(self) -> Self:
        tasks = self.tasks or 1
        if tasks * self.clients > 5_000_000:
            raise ValueError("tasks × clients may be at most 5,000,000. Lower one of them.")
        if tasks * self.rounds > 1_000_000:
            raise ValueError("tasks × rounds may be at most 1,000,000. Lower one of them.")
        return self

    @model_validator(mode="after")
    def _sees_each_image_once_if_online(self) -> Self:
        for key in FOLLOWERS["online"]:
            if self.online and getattr(self, key) != 1:
                raise ValueError(
                    f"{key} must be 1 with online, which trains on every image exactly once. "
                    f"Leave out {key}, or set online=false."
                )
        return self


def overridden(profile: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A profile's values under a command's. Going online drops those that it would contradict."""
    goes_online = checked(Settings, {"online": values.get("online", False)}).online
    dropped = FOLLOWERS["online"] if goes_online else ()
    return {key: value for key, value in profile.items() if key not in dropped} | dict(values)
