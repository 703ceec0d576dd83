"""The console's addresses, and what each answers."""

import time
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from math import ceil
from typing import Any, NamedTuple, get_args
from urllib.parse import parse_qsl, quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from stream_detector.alerts import wording
from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.feed import Feed
from stream_detector.alerts.notes import Note, snooze_end, write_note
from stream_detector.console.lists import ANSWERS, Search, as_csv, ended_last, newest_first, worst_first
from stream_detector.console.plots import Plots
from stream_detector.console.workers import Workers
from stream_detector.errors import UserError, counted
from stream_detector.settings.alerts import MAX_NAME, MAX_NOTE, Mark

_PAGE_ROWS = 50
_EARLIER = 10
_ENDED_LAST = 5
_SNOOZES = {"1h": "1 hour", "4h": "4 hours", "1d": "1 day", "7d": "1 week"}
_FORGETTING = ("repaired", "retired")
_ECHO_SECONDS = 3  # how long to wait for a note to come back from Kafka, so that the next page shows it


class Page(NamedTuple):
    """A part of a long list."""

    episodes: list[Episode]
    total: int
    parameter: str
    number: int
    last: int

    @classmethod
    def of(cls, episodes: list[Episode], request: Request, parameter: str = "page") -> Page:
        asked, last = request.query_params.get(parameter, "")[:9], ceil(len(episodes) / _PAGE_ROWS) or 1
        number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
        return cls(
            episodes[(number - 1) * _PAGE_ROWS : number * _PAGE_ROWS], len(episodes), parameter, number, last
        )


def _link(episode: Episode, section: str = "episodes") -> str:
    return f"/{section}/{quote(episode.id, safe='')}"


class Pages:
    def __init__(self, feed: Feed, workers: Workers, plots: Plots) -> None:
        self._feed, self._episodes, self._workers, self._plots = feed, feed.episodes, workers, plots
        self._templates = Environment(
            loader=PackageLoader("stream_detector.console"), autoescape=True, undefined=StrictUndefined,
            trim_blocks=True, lstrip_blocks=True,
        )  # fmt: skip
        self._templates.globals.update(
            feed=feed, episodes=feed.episodes, workers=workers, words=wording, link=_link, counted=counted,
            clock=time.time, SNOOZES=_SNOOZES, ANSWERS=ANSWERS, MAX_NAME=MAX_NAME, MAX_NOTE=MAX_NOTE,
        )  # fmt: skip

    def app(self) -> Starlette:
        own, report = files("stream_detector.console") / "static", files("stream_detector_training.report")
        style = (report / "page.css").read_bytes() + (own / "console.css").read_bytes()
        script = (own / "console.js").read_bytes()
        routes = [
            Route("/", self.open_now),
            Route("/history", self.history),
            Route("/history.csv", self.export),
            Route("/episodes/{episode:path}", self.episode),
            Route("/episodes/{episode:path}", self.answer, methods=["POST"]),
            Route("/snoozes", self.end_snooze, methods=["POST"]),
            Route("/charts/{episode:path}", self.charts),
            Route("/confirm/{episode:path}", self.confirm),
            Route("/console.css", lambda _: Response(style, media_type="text/css")),
            Route("/console.js", lambda _: Response(script, media_type="text/javascript")),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: self.error, UserError: self.error})

    def open_now(self, request: Request) -> Response:
        episodes, now = self._episodes, time.time()
        listed = worst_first(episodes, episodes.open(now))
        alerting = [episode for episode in listed if episode.kind not in wording.NOT_WATCHED]
        unwatched = [episode for episode in listed if episode.kind in wording.NOT_WATCHED]
        return self._page(
            request, "open.html",
            alerting=Page.of(alerting, request), unwatched=Page.of(unwatched, request, "unwatched"),
            critical=sum(episode.critical for episode in alerting),
            unanswered=sum(not episodes.answer(episode) for episode in alerting),
            unwatched_machines=len({episode.stream for episode in unwatched}), snoozes=episodes.snoozes(now),
            ended=ended_last(episodes, _ENDED_LAST),
        )  # fmt: skip

    def history(self, request: Request) -> Response:
        search = Search.of(request.query_params)
        return self._page(
            request, "history.html", search=search, page=Page.of(search.among(self._episodes), request)
        )

    def export(self, request: Request) -> Response:
        if not self._feed.loaded.is_set():
            raise HTTPException(503, "The alerts have not all been read yet, so an export would lack some.")
        pieces = as_csv(self._episodes, Search.of(request.query_params).among(self._episodes))
        attachment = {"Content-Disposition": 'attachment; filename="episodes.csv"'}
        return StreamingResponse(pieces, headers=attachment, media_type="text/csv")

    def episode(self, request: Request) -> Response:
        episode, notes = self._asked_for(request), list(self._episodes.notes.values())
        others = [
            each for each in self._episodes.all() if each.stream == episode.stream and each is not episode
        ]
        earlier = newest_first([each for each in others if each.started <= episode.started])
        causes = Counter(note.cause for note in notes if note.cause)
        return self._page(
            request, "episode.html", episode=episode, earlier=earlier[:_EARLIER],
            causes=[cause for cause, _ in causes.most_common(30)], unconfirmed="unconfirmed" in request.query_params,
        )  # fmt: skip

    def charts(self, request: Request) -> Response:
        return self._page(request, "charts.html", plotted=self._plots.of(self._asked_for(request)))

    def confirm(self, request: Request) -> Response:
        episode, action = self._asked_for(request), request.query_params.get("action")
        if action not in _FORGETTING or episode.record:
            raise HTTPException(404, "There is nothing to confirm.")
        ending = [each for each in self._episodes.open(time.time()) if each.stream == episode.stream]
        return self._page(request, "confirm.html", episode=episode, action=action, ending=ending)

    async def answer(self, request: Request) -> Response:
        return await run_in_threadpool(
            self._answer, self._asked_for(request), await _form(request), request.user
        )

    def _answer(self, episode: Episode, form: Mapping[str, str], author: str) -> Response:
        action, until, back = form.get("action", ""), None, _link(episode)
        cause, remark = form.get("cause", "") if action == "real" else "", form.get("note", "")
        if len(cause) > MAX_NAME or len(remark) > MAX_NOTE:
            raise UserError(f"A cause may have {MAX_NAME} characters, and a note {MAX_NOTE:,}.")
        self._require_kafka()
        if action == "snooze" and form.get("for") in (*_SNOOZES, "off"):
            until = snooze_end(form["for"])
        elif action in _FORGETTING and not episode.record:
            back += "" if self._workers.reset(episode, retire=action == "retired") else "?unconfirmed"
        elif action not in get_args(Mark):
            raise UserError("The form asks for nothing that the console can do.")
        self._write(episode.note(action, author, cause, remark, until))
        return RedirectResponse("/" if "list" in form else back, 303)

    async def end_snooze(self, request: Request) -> Response:
        """A machine may be snoozed without having any episode."""
        self._require_kafka()
        if snooze := self._episodes.notes.get((await _form(request)).get("snooze", "")):
            await run_in_threadpool(
                self._write,
                Note(action="snooze", author=request.user, stream=snooze.stream, until=snooze_end("off")),
            )
        return RedirectResponse("/", 303)

    def error(self, request: Request, error: Exception) -> Response:
        status, text = (
            (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, str(error))
        )
        return self._page(request, "error.html", status, text=text)

    def _require_kafka(self) -> None:
        if not self._feed.current:
            raise HTTPException(
                503, "Nothing was saved, since Kafka cannot be reached. Go back, and try again later."
            )

    def _write(self, note: Note) -> None:
        write_note(self._feed.connection, self._feed.alert_topic, note)
        deadline = time.monotonic() + _ECHO_SECONDS
        while note.id not in self._episodes.notes and time.monotonic() < deadline:
            time.sleep(0.02)

    def _asked_for(self, request: Request) -> Episode:
        if episode := self._episodes.by_id.get(request.path_params["episode"]):
            return episode
        if not self._feed.current:
            raise HTTPException(
                503, "This episode is not known yet, since the alerts have not all been read."
            )
        raise HTTPException(404, "There is no such episode. Its alerts may have expired from the topic.")

    def _page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(self._templates.get_template(template).render(values, request=request), status)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))
