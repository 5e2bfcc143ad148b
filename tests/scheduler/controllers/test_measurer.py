"""Which bandwidth tests a draft plan asks for."""

from itertools import pairwise

import pytest

from benchmarks.data_centre import DataCentre
from netcost_scheduler.cache.links import UsedLink
from netcost_scheduler.cache.measurements import Measurements
from netcost_scheduler.controllers.measurer import MAX_PAIRS, worth_measuring

CENTRE = DataCentre(60)
USED = CENTRE.names[:20]
LINKS = [UsedLink(*ends) for ends in pairwise(USED)]


def asked_for(tested):
    ring = zip(tested, [*tested[1:], tested[0]], strict=True)
    return worth_measuring(LINKS, USED, Measurements(CENTRE.snapshot(ring), taken_at=0)).pairs


def test_only_the_busiest_links_where_every_node_has_been_tested():
    assert asked_for(range(60)) == [x for link in LINKS for x in link.directions][:MAX_PAIRS]


@pytest.mark.parametrize("tested", [range(20, 60), range(19)], ids=["none", "all but one"])
def test_each_untested_node_sends_and_receives_mostly_in_its_zone(tested):
    pairs = asked_for(tested)
    sources, targets = zip(*pairs, strict=True)
    untested = set(USED) - {CENTRE.names[at] for at in tested}
    assert untested <= set(sources) & set(targets)
    assert len(pairs) <= MAX_PAIRS + len(untested) + 1
    zone_of = dict(zip(CENTRE.names, CENTRE.zones, strict=True))
    assert sum(zone_of[one] != zone_of[other] for one, other in pairs[MAX_PAIRS:]) <= 3
