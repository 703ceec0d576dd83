"""What the intake keeps of its state when the model changes."""

from stream_detector.engine.intake.assembly import assembly_layout
from stream_detector.engine.intake.coverage import forget_problems
from stream_detector.engine.intake.late import NO_PRINT
from stream_detector.engine.intake.order import ORDER_LAYOUT
from stream_detector.engine.intake.waiting import Waiting
from stream_detector.engine.streams import Streams
from stream_detector.model.model import Model


def carry_intake(old: Model, new: Model, before: Streams, after: Streams, waiting: Waiting) -> Waiting:
    """Fill in `after`, which has the same streams in the same slots. Returns the rows that go on waiting."""
    used, was, now = slice(len(before.names)), old.schema, new.schema
    after["coverage"][used] = before["coverage"][used]
    forget_problems(after, used)
    if was.time_kind != now.time_kind:  # the old times mean nothing, but the stream must not start afresh
        after["clock"]["running"][used] = after["clock"]["broken"][used] = before["clock"]["running"][used]
        return Waiting.empty()
    for name in ("clock", *ORDER_LAYOUT):
        after[name][used] = before[name][used]
    if was.columns.reset_on != now.columns.reset_on:
        after["clock"]["marker"] = 0
    if was.sensors != now.sensors:
        after["landmarks"]["print"] = NO_PRINT
    if "tags" in before and old.manifest.timing.interval == new.manifest.timing.interval:
        after.hold(assembly_layout(len(now.sensors)))
        after["interval"][used] = before["interval"][used]
        after["interval"]["marker"] *= was.columns.reset_on == now.columns.reset_on
        for name in set(was.sensors) & set(now.sensors):
            after["tags"][used, now.sensors.index(name)] = before["tags"][used, was.sensors.index(name)]
    read = [
        (s.sensors, s.categories, s.columns.keep, s.columns.where, s.columns.reset_on) for s in (was, now)
    ]
    return waiting if read[0] == read[1] else Waiting.empty()
