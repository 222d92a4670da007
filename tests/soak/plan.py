"""Which fault strikes when, as a function of the seed alone."""

import random
from dataclasses import dataclass

NODES = ("n1", "n2", "n3", "n4")
VIEWS = ("n1", "n2", "gpu")
CACHE_DAEMONS = tuple(f"cache-{host}" for host in NODES)
VIEW_DAEMONS = tuple(f"fuse-{host}" for host in VIEWS)
HOSTS = (*NODES, "gpu", "head")

MEAN_GAP_S = 0.46
# Most faults are shorter than any timeout. One in ten is long enough for a node to be declared
# down and rebuilt. None comes near the store's timeout or view.output_timeout.
BRIEF_S, LONG_S, LONG_SHARE = (0.05, 1.0), (2.0, 5.0), 0.1
REST_S = 1.0  # between two faults on one target

# A restart would hide a leak. So one node and one view are never killed, and the only orchestrator
# is not killed after this share of the run.
SPARED = ("cache-n4", "fuse-n2")
ORCHESTRATOR_KILLS_END = 0.5


def _mortal(daemons):
    return tuple(daemon for daemon in daemons if daemon not in SPARED)


# (weight, kind, targets). Each kind is a method of lab.Lab.
MENU = (
    (14, "kill", _mortal(CACHE_DAEMONS)),
    (9, "kill", ("orchestrator",)),
    (9, "kill_worker", _mortal(VIEW_DAEMONS)),
    (1, "kill_view", _mortal(VIEW_DAEMONS)),
    (12, "freeze", CACHE_DAEMONS),
    (5, "freeze", ("orchestrator",)),
    (5, "freeze", VIEW_DAEMONS),
    (9, "cut", HOSTS),
    (5, "cut_data", (*NODES, "gpu")),
    (5, "cut_control", (*NODES, "gpu")),
    (1, "stop_store", ("s3",)),
    (3, "freeze_store", ("s3",)),
    (3, "cut", ("s3",)),
    (6, "slow_store", ("s3",)),
    (10, "fill", tuple(f"disk-{host}" for host in (*NODES, "head"))),
)


@dataclass(frozen=True)
class Fault:
    number: int
    at_s: float
    kind: str
    target: str
    lasts_s: float


def faults(seed, count):
    """They overlap freely, but never on one target."""
    chance, now, free_at, planned = random.Random(seed), 0.0, {}, []
    weights = [weight for weight, *_ in MENU]
    while len(planned) < count:
        _, kind, targets = chance.choices(MENU, weights)[0]
        target = chance.choice(targets)
        late = len(planned) > count * ORCHESTRATOR_KILLS_END
        if late and (kind, target) == ("kill", "orchestrator"):
            continue
        if free_at.get(target, 0) > now:
            now += 0.01
            continue
        lasts = chance.uniform(*(LONG_S if chance.random() < LONG_SHARE else BRIEF_S))
        planned.append(Fault(len(planned) + 1, now, kind, target, lasts))
        free_at[target] = now + lasts + REST_S
        now += chance.expovariate(1 / MEAN_GAP_S)
    return planned
