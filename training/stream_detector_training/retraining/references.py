"""The machines' references from one model to the next. A reference that followed the rows would hide a slow fault."""

from collections.abc import Collection

import numpy as np

from stream_detector.inputs.batch import NO_TIME
from stream_detector.model.model import Bundle, Model
from stream_detector.model.score.features import SETTLED
from stream_detector.model.score.reference import stream_ids

_KNOWN = ("known/id", "known/until", "known/reference")


def always_recalling(bundle: Bundle) -> Bundle:
    """A copy that gives each machine that it knows its reference, even on rows from within its history."""
    return bundle.with_members(
        [
            member.but({"known/until": np.full_like(member.arrays["known/until"], NO_TIME)})
            if "known/until" in member.arrays
            else member
            for member in bundle.members
        ]
    )


def inherit(child: Bundle, parent: Bundle, renewed: Collection[str]) -> Bundle:
    """The child, with the parent's reference for each machine that is not `renewed`."""
    parents = {member.manifest.name: member for member in parent.members}
    return child.with_members(
        [_inherit(member, parents.get(member.manifest.name), renewed) for member in child.members]
    )


def _inherit(child: Model, parent: Model | None, renewed: Collection[str]) -> Model:
    spec = child.manifest.decision
    if not spec.features.reference or not spec.features.reference.settles:
        return child
    own, inherited = [child.arrays[name] for name in _KNOWN], _converted(child, parent)
    kept = ~np.isin(inherited[0], stream_ids(renewed))
    if len(
        child.channels.contexts
    ):  # a reference is what is left after the contexts' effect, which is fitted afresh
        kept &= ~np.isin(inherited[0], own[0])
    both = [np.concatenate([old[kept], new]) for old, new in zip(inherited, own, strict=True)]
    chosen = np.unique(both[0], return_index=True)[1]
    arrays = {name: part[chosen] for name, part in zip(_KNOWN, both, strict=True)} | {
        "known/replaces": chosen >= kept.sum()
    }
    for name in filter(lambda name: name.startswith(SETTLED), child.arrays):
        # These fit only the child's own network and curves. A machine that it has not seen settles them again.
        arrays[name] = np.zeros((len(chosen), child.arrays[name].shape[1]), np.float32)
        arrays[name][arrays["known/id"].searchsorted(own[0])] = child.arrays[name]
    reference = spec.features.reference.model_copy(update={"known": len(chosen)})
    features = spec.features.model_copy(update={"reference": reference})
    return child.but(arrays, decision=spec.model_copy(update={"features": features}))


def _converted(child: Model, parent: Model | None) -> list[np.ndarray]:
    """What the parent knows, on the child's scale. Nothing, unless it watches every channel that the child does."""
    nothing = [child.arrays[name][:0] for name in _KNOWN]
    if parent is None or _KNOWN[0] not in parent.arrays:
        return nothing
    old, new = parent.channels, child.channels
    source, target = new.shared_with(old)[0]
    both = np.isin(source, old.watched) & np.isin(target, new.watched)
    if both.sum() < len(new.watched):
        return nothing
    (ids, until, levels), source = (parent.arrays[name] for name in _KNOWN), source[both]
    levels = levels[:, old.watched.searchsorted(source)] * old.scale[source] + old.centre[source]
    for at, (before, after) in enumerate(zip(old.sensor[source], new.sensor[new.watched], strict=True)):
        if unit := old.spec.sensors[before].log_unit:  # the channel is asinh(reading / unit)
            levels[:, at] = np.arcsinh(np.sinh(levels[:, at]) * unit / new.spec.sensors[after].log_unit)
    return [ids, until, ((levels - new.centre[new.watched]) / new.scale[new.watched]).astype(np.float32)]
