"""Carries what the helper's tuner has chosen to a switch. docs/tuning.md says what users see."""

from dataclasses import replace

from maelstrom.model.codes import parse_code
from maelstrom.model.json import Json
from maelstrom.model.site import codes_of
from maelstrom.model.state import State, Tuning


def follow(state: State, status: Json) -> State:
    for peer in state.site.peers:
        chosen = status["peers"][peer.name]["tuning"]
        if not (chosen and state.site.tunes_switch(peer) and (code := parse_code(chosen["code"]))):
            continue
        budget = 1000 * chosen["budget_kbps"]
        tuning = Tuning(code, chosen["delayed"], budget, chosen["muted"], chosen["crowded_out"])
        tuned = replace(state, tunings={**state.tunings, peer.name: tuning})
        # A choice may be for a configuration that has just been replaced.
        if code.is_xor and state.site.target.fits(codes_of(tuned.in_force.peers)):
            state = tuned
    return state
