"""A client's side of a message. It may be a new process, so all that lasts is on a shelf."""

from collections.abc import Callable, Iterator, Mapping

import torch
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fclbench.backends.flower.arrival import require_finite, require_the_models
from fclbench.backends.flower.wire import ANSWER, ARGUMENTS, Request, Response, parcels_of
from fclbench.engine.failures import RUN_FAILURES
from fclbench.engine.host import Host
from fclbench.engine.shelf import Shelf
from fclbench.federation.packing import Packed
from fclbench.federation.scratch import tensors_of
from fclbench.federation.transport import Call, Reply
from fclbench.measure.energy import Charge

Handler = Callable[[RecordDict, Context], RecordDict]


class _LackingError(BaseException):
    """It is no Exception, so that no strategy catches it."""


class _Shared(Mapping[str, Packed]):
    """The shared state that a request names, as far as this client has it."""

    def __init__(self, digests: Mapping[str, str], shelf: Shelf) -> None:
        self._digests, self._shelf = digests, shelf

    def __getitem__(self, name: str) -> Packed:
        if not self._shelf.holds_intact(self._digests[name]):
            self._shelf.keep_only(set(self._digests.values()) - {self._digests[name]})
            raise _LackingError(name)
        return self._shelf.get(self._digests[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


def client_app(
    on_call: Handler, explain: Callable[[BaseException], str], on_query: Handler | None = None
) -> ClientApp:
    """`explain` gives what the server is told of an error."""

    def handling(handler: Handler) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            try:
                content = handler(message.content, context)
            except _LackingError as lack:
                content = Response(needs=str(lack)).with_parcels()
            except RUN_FAILURES as error:
                content = Response(failure=explain(error)).with_parcels()
            return Message(content, reply_to=message)

        return handle

    app = ClientApp()
    app.train()(handling(on_call))
    app.evaluate()(handling(on_call))
    if on_query:
        app.query()(handling(on_query))
    return app


def unpack_call(request: Request, content: RecordDict, host: Host, copies: Shelf) -> Call:
    """The call, once what came with it is checked, and kept among the client's `copies`."""
    parcels = parcels_of(content)
    if "weights" in parcels:
        weights = parcels["weights"].view(torch.device("cpu"))
        require_the_models(weights, tensors_of(host.bench.pristine))
        require_finite(parcels["weights"])
    arguments = parcels.pop(ARGUMENTS)
    for packed in parcels.values():
        copies.put(packed)
    copies.keep_only(request.shared.values())
    shared = _Shared(request.shared, copies)
    client, made_up_at = request.client, request.made_up_at
    return Call(client, request.moment, arguments, request.local, shared, 0, made_up_at)


def pack_reply(reply: Reply, charge: Charge) -> RecordDict:
    fields = {name: value for name, value in vars(reply).items() if name != "answer"}
    response = Response(**fields, joules=charge.joules, is_disturbed=charge.disturbed)
    return response.with_parcels({ANSWER: reply.answer.to_bytes()})
