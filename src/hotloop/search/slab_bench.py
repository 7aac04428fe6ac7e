"""Times the candidates of a large program on a slab of it, and scales their times to the whole."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from hotloop.measure.binary import Binary
from hotloop.measure.session import BadReference, Session
from hotloop.measure.source import own_source
from hotloop.programs.program import Program
from hotloop.search.evaluators import Bench, sized
from hotloop.search.forks import build_all
from hotloop.search.rounds import Rounds
from hotloop.search.trial import Trial

_TIMED_AGAIN = 3


@contextmanager
def on_slab(rounds: Rounds, slab: Program | None) -> Iterator[bool]:
    """Within it, `rounds` goes on with the slab, if that is possible. It has timed its first trials whole.

    Afterwards, only the trials that have been timed whole have a binary.
    """
    whole, leader = rounds.bench, next(iter(rounds.best), None)
    if not (slab and whole and leader and leader.binary and leader.binary.source.c):
        yield False
        return
    with closing(whole.session.for_program(slab)) as session:
        if (bench := _bench(whole, session, leader)) is None:
            yield False
            return
        timed_whole, rounds.bench = list(rounds.trials), bench
        yield True
    rounds.bench = whole
    timed = [trial for trial in rounds.best if trial not in timed_whole]
    for trial in timed:
        trial.binary, trial.is_whole = None, False
    # The slab may favour other schedules than the whole, so its times only choose which are timed again.
    _build(best := [trial for trial in timed[:_TIMED_AGAIN] if trial.seconds < leader.seconds])
    whole.time_afresh([trial for trial in best if trial.binary])


def _bench(whole: Bench, session: Session, leader: Trial) -> Bench | None:
    twin = Trial(leader.candidate)
    _build([twin], session)
    with suppress(BadReference):
        if twin.binary and (seconds := session.measure(twin.binary).median_s):
            twin.status, twin.times, twin.scores = "ok", [leader.seconds], [leader.seconds]
            return Bench(session, whole.clock, [twin], scale=leader.seconds / seconds)
    return None


def _build(trials: Sequence[Trial], session: Session | None = None) -> None:
    trees = (
        sized(t.candidate.tree, session.program.symbols) if session else t.candidate.tree for t in trials
    )
    pairs = [(trial, source) for trial, source in zip(trials, map(own_source, trees), strict=True) if source]
    for (trial, _), binary in zip(pairs, build_all([source for _, source in pairs]), strict=True):
        trial.binary = binary if isinstance(binary, Binary) else None
