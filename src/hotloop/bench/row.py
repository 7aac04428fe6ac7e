"""One backend on one model: its settings are compiled and tried, and the best one makes the record."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hotloop.bench.backends.base import TUNING_SPEC, Job
from hotloop.bench.entrant import Setting, race
from hotloop.bench.options import Options
from hotloop.bench.plugins import load_plugin
from hotloop.bench.record import LOG, NAME, NOT_RUN, Record, content_id
from hotloop.bench.remote import Failed, RemoteSteps
from hotloop.bench.repro import write_script
from hotloop.bench.subject import Subject
from hotloop.measure.schedstat import BUSY
from hotloop.support.errors import HotloopError

Start = Callable[..., RemoteSteps]
_MEASURED = ("compile_s", "load_s", "first_call_ms", "max_abs_error", "peak_mb")


def find_backend(name: str) -> tuple[Any, str | None]:
    """The class behind `NAME` or `NAME:TARGET`, and the target."""
    plain, _, target = name.partition(":")
    backend = load_plugin("backend", plain)
    if target and not backend.takes_target:
        raise HotloopError(f"The backend `{plain}` takes no target. Leave out `:{target}`.")
    return backend, target or None


class Row:
    def __init__(
        self, record: Record, folder: Path, subject: Subject, options: Options, start: Start
    ) -> None:
        self.record, self.folder, self.options = record, folder, options
        self.entrants: list[Setting] = []
        folder.mkdir()
        try:
            self._enter(subject, start)
        except Failed as failure:
            record.status, record.reason = failure.status, failure.reason
            with (folder / LOG).open("a", encoding="utf-8") as log:
                print(failure.reason, file=log)

    def _enter(self, subject: Subject, start: Start) -> None:
        record, options = self.record, self.options
        try:
            self.backend, target = find_backend(record.backend)
        except HotloopError as error:
            raise Failed("unavailable", str(error)) from None
        frontend, native = subject.facts.get("frontend", ""), self.backend.frontends is not None
        if frontend and native and frontend not in self.backend.frontends:
            takes = " and ".join(self.backend.frontends)
            raise Failed(
                "unsupported", f"`{record.backend}` runs {takes} models, and this one is {frontend}."
            )
        subject.copy_to(self.folder, native)
        if obstacle := subject.obstacle(native):
            raise obstacle
        iree = record.backend.startswith("iree-")
        if options.tuning_spec and iree:
            shutil.copyfile(options.tuning_spec, self.folder / TUNING_SPEC)
        cpus, flags = tuple(record.settings["cpus"]), options.iree_flags * iree
        job = Job(
            self.folder,
            options.threads,
            cpus,
            frontend,
            "",
            target,
            flags,
            options.budget,
            options.keep_steps,
        )

        def begin(running: bool) -> RemoteSteps:
            return start(self.folder / LOG, self.backend.environment if running else None)

        self.entrants = [
            Setting(
                record.backend.partition(":")[0],
                replace(job, variant=variant),
                begin,
                subject.facts["tolerances"],
            )
            for variant in self.backend.variants[: None if options.search_flags else 1]
        ]
        self.chosen = self.entrants[0]

    def compile(self) -> None:
        for entrant in self.entrants:
            entrant.compile(extra_s=self.options.budget * self.backend.searches)
            if entrant.failure and entrant.failure.status in ("timeout", "unavailable"):
                del self.entrants[self.entrants.index(entrant) + 1 :]

    def choose(self) -> None:
        """Another setting replaces the defaults only if it is faster beyond noise."""
        for entrant in self.entrants:
            entrant.load()
            if entrant.failure and entrant.failure.status == NOT_RUN:
                self.chosen = entrant
                return
        if len(self._working) > 1:
            race(self._working, self.options.seconds / 2)
        if not (working := self._working):
            return
        self.chosen = working[0]
        if (
            len(working) > 1
            and (best := min(working, key=lambda each: each.timing()["median_ms"])).over(working[0]).low > 1
        ):
            self.chosen = best
        for entrant in working:
            entrant.facts["trial_ms"] = entrant.timing()["median_ms"] if entrant.turns else None
            if entrant not in self.finalists:
                entrant.close()

    @property
    def _working(self) -> list[Setting]:
        return [entrant for entrant in self.entrants if not entrant.failure]

    @property
    def finalists(self) -> list[Setting]:
        """The defaults are timed again beside the winner, whose first time was the luckiest of several."""
        if not self.entrants or self.chosen.failure:
            return []
        return [each for each in self._working if each in (self.entrants[0], self.chosen)]

    def finish(self) -> None:
        if self.entrants:
            for entrant in self.finalists:
                entrant.finish()
            if len(self.finalists) > 1 and self.chosen.over(self.entrants[0]).high < 1:
                self.chosen = self.entrants[0]
            self._fill(self.chosen)
            if self.options.profile and not self.chosen.failure:
                self.chosen.ask("profile")
                if failure := self.chosen.failure:
                    self.record.notes.append(f"no profile: {failure.reason}")
            self.close()
            for entrant in self.entrants:
                if entrant is not self.chosen:
                    shutil.rmtree(entrant.job.build, ignore_errors=True)
            write_script(self.backend(self.chosen.job), self.chosen.limits)
        self.record.write(self.folder)

    def _fill(self, chosen: Setting) -> None:
        record, facts, defaults = self.record, chosen.facts, self.entrants[0]
        if "flags" not in facts:
            facts = facts | asdict(self.backend(chosen.job).planned())
        config = {"name": chosen.job.variant, **facts.get("tuning", {})}
        record.compiler_flags, record.runtime = list(facts.get("flags", ())), facts.get("runtime") or {}
        record.tuning = {
            "config": config,
            "id": content_id(config),
            "tried": list(map(_trial, self.entrants)),
        }
        record.measured = {name: facts.get(name) for name in _MEASURED}
        others = sum(each.facts.get("compile_s", 0) for each in self.entrants if each is not chosen)
        record.measured["tuning_s"] = facts.get("tuning_s", 0) + others
        if chosen.failure:
            record.status, record.reason = chosen.failure.status, chosen.failure.reason
            return
        record.measured |= chosen.timing()
        if "differs" in facts:
            record.notes.append(facts["differs"])
        if defaults.failure:
            record.notes.append(f"with the default settings: {defaults.failure.reason}")
        elif chosen is not defaults:
            record.tuning["over_defaults"] = chosen.over(defaults)._asdict()
        if lost := [each.job.variant for each in self.entrants[1:] if each.failure]:
            record.notes.append(f"{NAME} says why these settings did not work: {', '.join(lost)}")
        if record.measured["waiting"] > BUSY:
            record.notes.append(f"threads waited for a CPU for {record.measured['waiting']:.0%} of the time")

    def close(self) -> None:
        for entrant in self.entrants:
            entrant.close()


def _trial(entrant: Setting) -> dict[str, Any]:
    return {
        "name": entrant.job.variant,
        "status": entrant.failure.status
        if entrant.failure
        else "ok"
        if "load_s" in entrant.facts
        else NOT_RUN,
        "reason": entrant.failure.reason if entrant.failure else "",
        "compile_s": entrant.facts.get("compile_s"),
        "median_ms": entrant.facts.get("trial_ms"),
    }
