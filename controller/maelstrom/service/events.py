"""What has happened at an edge, for its log and for whoever follows it."""

import asyncio
import logging
import pwd
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from maelstrom.model.json import Json
from maelstrom.service.report import lasting_code

log = logging.getLogger(__name__)

KEPT = 1000


def user(uid: int) -> str:
    try:
        return f"{pwd.getpwuid(uid).pw_name} (uid {uid})"
    except KeyError:
        return f"uid {uid}"


def printable(text: str) -> str:
    """A file's name or a YAML escape can hold a lone surrogate, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


class Events:
    def __init__(self) -> None:
        self._kept: deque[Json] = deque(maxlen=KEPT)
        self._count = 0
        self._news = asyncio.Event()

    def add(self, kind: str, message: str, peer: str | None = None, by: str | None = None) -> None:
        message = printable(f"{message}, by {by}" if by else message)
        log.log(logging.WARNING if kind == "problem" else logging.INFO, "%s", message)
        self._count += 1
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._kept.append(
            {
                "id": self._count,
                "time": time,
                "kind": kind,
                "peer": peer,
                "message": message,
                "by": by,
            }
        )
        self._news.set()
        self._news = asyncio.Event()

    def after(self, seen: int) -> list[Json]:
        """An id that is yet to come is an earlier controller's, so all of ours are new."""
        return [event for event in self._kept if event["id"] > seen or seen > self._count]

    async def wait(self) -> None:
        await self._news.wait()

    def compare(
        self, old: Json | None, new: Json, who_turned: Callable[[bool], str | None] = lambda _: None
    ) -> None:
        """Tell of what differs between two statuses. `who_turned` knows that of bypass."""
        old = old or {"problems": [], "bypass": False, "ready": False, "peers": {}}
        if new["ready"] and not old["ready"]:
            self.add("ready", f"site {new['site']} is configured")
        if new["bypass"] != old["bypass"]:
            on = new["bypass"]
            self.add("bypass", f"bypass is {'on' if on else 'off'}", by=who_turned(on))
        for problem in new["problems"]:
            if problem not in old["problems"]:
                self.add("problem", problem)
        for problem in old["problems"]:
            if problem not in new["problems"]:
                self.add("cleared", f"no longer: {problem}")
        for name, peer in new["peers"].items():
            before = old["peers"].get(name, {})
            if peer["state"] != before.get("state"):
                causes = f" ({', '.join(peer['causes'])})" if peer["causes"] else ""
                self.add("channel", f"the channel to {name} is {peer['state']}{causes}", name)
            if before and lasting_code(peer) != lasting_code(before):
                self.add("code", f"the channel to {name} now uses {peer['code_in_use']}", name)
