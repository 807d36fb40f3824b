"""What a message holds: a JSON envelope, and parcels of tensors. Nothing in it is a pickle."""

from collections.abc import Mapping
from typing import Annotated, Self

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator

from fclbench.federation.packing import Packed
from fclbench.federation.party import Moment
from fclbench.federation.transport import Version
from fclbench.measure.energy import Charge

ARGUMENTS, ANSWER = "<arguments>", "<answer>"
"""The parcels that are not shared state, which goes by its field's name."""

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Envelope(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    def with_parcels(self, parcels: Mapping[str, bytes] | None = None) -> RecordDict:
        arrays = {
            name: Array("uint8", (len(data),), "safetensors", data)
            for name, data in (parcels or {}).items()
        }
        text = ConfigRecord({"json": self.model_dump_json(exclude_defaults=True)})
        return RecordDict({"envelope": text, "parcels": ArrayRecord(arrays)})

    @classmethod
    def of(cls, content: RecordDict) -> Self:
        return cls.model_validate_json(str(content.config_records["envelope"]["json"]))


def parcels_of(content: RecordDict) -> dict[str, Packed]:
    parcels = content.array_records["parcels"]
    return {name: Packed.from_bytes(array.data) for name, array in parcels.items()}


class _WithState(Envelope):
    local: dict[str, Version] = {}

    @field_validator("local")
    @classmethod
    def _are_sound(cls, local: dict[str, Version]) -> dict[str, Version]:
        """A digest names a file."""
        for each in local.values():
            if not each.digest.isalnum() or min(each.nbytes, each.images) < 0:
                raise ValueError("that is no version of any state")
        return local


class Request(_WithState):
    """A call. Of the shared state, only what the client should lack and use comes with it."""

    terms: str
    """What tells a node which run this is."""
    client: NonNegativeInt
    moment: Moment
    made_up_at: Moment | None = None
    shared: dict[str, Digest]


class Response(_WithState):
    """A reply, unless it `needs` something or is a `failure`."""

    needs: str | None = None
    """A shared field that the client used and lacks. It has changed nothing."""
    failure: str | None = None
    touched: list[str] = []
    log: dict[str, float] = {}
    cpu_seconds: Amount = 0.0
    train_images: NonNegativeInt = 0
    joules: Amount = 0.0
    is_disturbed: bool = False

    @property
    def charge(self) -> Charge:
        return Charge(self.joules, disturbed=self.is_disturbed)
