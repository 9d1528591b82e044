"""A Dask cluster, found when the user's own Client sends it a graph."""

from __future__ import annotations

import pickle
import sys
import uuid
import weakref
from collections import Counter
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from nbdebug.instrument.patching import Undo, patch
from nbdebug.instrument.shipping import Shipment
from nbdebug.run.gathering import choose
from nbdebug.run.reports import Report

# In seconds. A worker whose task holds the interpreter cannot answer, and is then left behind.
_TO_START, _TO_ANSWER = 5.0, 5.0
_FOR_SCHEDULER = 30.0
_MOST_WATCHED = 64  # workers whose evidence comes home under a watch
_GONE = "died or did not answer"
_REMOTE = "exec(text, scope) or (scope[name](*arguments) if arguments else scope[name])"


class _Remote:
    """It is unpickled as a function of remote.py, or as what that gives for the arguments."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self._given = {"text": _remote_text(), "name": name, "arguments": arguments}

    def __reduce__(self) -> Any:
        return eval, (_REMOTE, self._given | {"scope": {"__name__": "nbdebug_remote"}})


@cache
def _remote_text() -> str:
    return Path(__file__).with_name("remote.py").read_text(encoding="utf-8")


class Cluster:
    """As one Client sees it, during one recording."""

    def __init__(self, client: Any, settings: bytes) -> None:
        self.token = f"nbdebug-{uuid.uuid4().hex}"
        self._client, self._settings = weakref.ref(client), settings
        self._client_id, self._shipped, self._graphs = client.id, -1, 0

    def prepare(self, shipments: list[Shipment]) -> None:
        """Before each graph, so that the workers are ready for its first task."""
        self._graphs += 1
        if self._shipped == len(shipments):
            return
        version = sys.modules["nbdebug"].__version__
        given = self.token, version, self._settings, pickle.dumps(shipments)
        plugin, is_first = pickle.dumps(_Remote("Recording", *given)), self._shipped < 0
        news, self._shipped = pickle.dumps(shipments[max(self._shipped, 0) :]), len(shipments)
        if is_first:
            self._call("begin", self._client_id, plugin, _TO_START)
        else:
            self._call("ship", plugin, news, _TO_START)

    def gather(self, allowance: int, is_watching: bool) -> tuple[list[Report], Counter[str]]:
        """The reports, and the numbers of tasks that they lack, by reason."""
        answers, ended, running = self._call("totals", self._graphs, _TO_ANSWER)
        reports = {at: pickle.loads(each) for at, each in answers.items() if type(each) is bytes}
        reports = {at: each for at, each in reports.items() if each.tally.tasks + each.tally.failed}
        addresses, listed = list(reports), list(reports.values())
        chosen = range(len(listed))[:_MOST_WATCHED] if is_watching else choose(listed)
        wanted, share = [addresses[at] for at in chosen], allowance // max(len(chosen), 1)
        details = self._call("evidence", wanted, share, _TO_ANSWER)
        lacking = Counter({"were still running when the cell ended": running})
        for address in wanted:
            if type(details.get(address)) is bytes:
                reports[address] = pickle.loads(details[address])
            else:
                del reports[address], answers[address]
        for address in {*ended["memory"], *ended["erred"]}:
            answer, report = answers.get(address), reports.get(address)
            missing = ended["memory"].get(address, 0) - (report.tally.tasks if report else 0)
            missing += 0 if report else ended["erred"].get(address, 0)
            if answer is not True and missing > 0:  # True: it is a thread of this process
                why = "was recording for another client, or began too late" if answer else _GONE
                lacking[f"ran on a worker that {answer if type(answer) is str else why}"] += missing
        return sorted(reports.values(), key=lambda each: (len(each.name), each.name)), +lacking

    def abandon(self) -> None:
        self._call("end")

    def is_of(self, thing: Any) -> bool:
        client = self._client()
        return client is not None and (thing is client or thing is client.cluster)

    def _call(self, name: str, *arguments: Any) -> Any:
        client = self._client()
        if client is None or client.status != "running":
            raise ConnectionError("the client was closed")
        call = client._run_on_scheduler
        return client.sync(
            call, _Remote(name), self.token, *arguments, callback_timeout=_FOR_SCHEDULER
        )


def hook_client(
    module: Any, annotate: Callable[[Any], str | None], before_close: Callable[[Any], None]
) -> Undo:
    """`annotate` gives the mark for a client's tasks, by which workers know whose they are."""
    client, spec = module.Client, sys.modules["distributed.deploy.spec"].SpecCluster
    send = client._send_to_scheduler

    def send_marked(self: Any, message: Any) -> Any:
        if message.get("op") == "update-graph" and (token := annotate(self)):
            given = message["annotations"]
            message["annotations"] = type(given)(given.data | {"nbdebug": token})
        return send(self, message)

    def gathering_first(close: Any) -> Any:
        @wraps(close)
        def close_later(self: Any, *arguments: Any, **keywords: Any) -> Any:
            before_close(self)
            return close(self, *arguments, **keywords)

        return close_later

    ends = {n: gathering_first(getattr(client, n)) for n in ("close", "shutdown", "restart")}
    undo_spec = patch(spec, close=gathering_first(spec.close))
    undo_client = patch(client, _send_to_scheduler=send_marked, **ends)
    return lambda: (undo_client(), undo_spec())
