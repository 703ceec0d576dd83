"""One false-alarm budget for all the members of a model."""

import numpy as np

from stream_detector.errors import UserError, quoted
from stream_detector.model.model import Bundle, Model
from stream_detector.settings.models.training import Alerting, parse_budget
from stream_detector_training.validate.calibration import calibrate, check_aim, merged
from stream_detector_training.validate.held_out import HeldOut


def calibrate_bundle(model: Bundle, alerting: Alerting) -> Bundle:
    """The same model with other thresholds. What `alerting` leaves unsaid stays as it was."""
    if not model.routes:
        return model.with_members([calibrate(member, alerting) for member in model.members])
    alerting = merged(model.facts.get("alerting"), alerting)
    labelled = [bool(HeldOut.of(member).timeline.positive.any()) for member in model.members]
    check_aim(alerting, any(labelled), model.schema.time_kind == "date")
    whole = sum(_load(model.members[at]) for at in model.routes.fallbacks)  # they were fitted on all machines
    members = []
    for member, has_events in zip(model.members, labelled, strict=True):
        own = member_aim(alerting, has_events, _load(member) / whole, records=model.schema.columns.records)
        unaimed = member.but(training=member.manifest.training | {"alerting": {}})
        try:
            members.append(calibrate(unaimed, own))
        except UserError as error:
            raise UserError(f"Member {quoted(member.manifest.name)}: {error}") from None
    return model.with_members(members).with_facts(alerting=alerting.model_dump(exclude_none=True))


def member_aim(alerting: Alerting, labelled: bool, share: float = 1, *, records: bool = False) -> Alerting:
    """A budget for each row or stream holds for each member as it is. Of one for all, a member gets its `share`."""
    if alerting.min_recall and not labelled:
        return alerting.model_copy(update={"min_recall": None})
    budget = alerting.false_alarms and parse_budget(alerting.false_alarms)
    if not (budget and budget.per_day and share < 1 and (budget.whole_fleet or records)):
        return alerting
    weekly = np.format_float_positional(7 * budget.amount * share, 4, fractional=False, trim="-")
    return alerting.model_copy(update={"false_alarms": f"{weekly}/week/fleet"})


def _load(member: Model) -> float:
    """How many of its machines run at a time; for records, how many there were."""
    match member.manifest.training:
        case {"fleet": {"running": float(running)}} if running > 0:
            return running
        case {"rows": int(rows)} if member.schema.columns.records:
            return rows
    return 1
