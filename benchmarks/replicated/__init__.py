"""The shop and MediaWiki, replicated over three zones: the default, an expert, and netcost.

Each deployment's figures, nodes and advice go to standard error as they come.

Six kubelets are in three zones 1.2, 1.6 and 1.9 ms apart. Each stateless service has three
replicas, a disruption budget and a soft zone spread. Redis, PostgreSQL and memcached have one
replica and no volume, so they can move. The expert adds a hard zone spread for each rollout, a soft
node spread, and `PreferSameZone`. netcost's way adds what `netcost suggest` advises for the
default's deployment, and then one rollout: no annotation, and no node's name. `suggest` runs after
20 to 40 s of load. After 5 s it held back routing for 7 of the 12 Services, because the counts by
zone were still uneven.

The part `even` is that cluster. In `uneven`, one node has spikes of 300 ms for 2 s in 10, and
another 15 Mbit/s of the usual 1 Gbit/s. No label says so. `scaled` goes to 9 replicas and back to
3, and cuts each zone for 6 s of requests from the other two, while its nodes stay Ready.

Visitors call the frontend's Service from a sound node in each zone, on kept connections. They
arrive at a fixed rate, whatever the answers take: 26 pages a second for the shop, and 6 for
MediaWiki. Each application is measured alone, for 10 s. A request fails after 5 s. Scaling has a
third of that load, and a rollout none.

The ways take turns, in new namespaces. netcost is installed throughout, with `traffic.enabled`, and
the API server has MutatingAdmissionPolicy. The benchmark counts bytes itself, without DNS.

The shop is one small aiohttp program with half of Online Boutique's CPU requests. A page takes 12.5
calls, one after another. MediaWiki is Debian's, with nginx and PHP. Nearly all its calls go to
PostgreSQL and memcached, which two zones in three must reach from afar. Its mean is lowest with
both in the middle zone, and its median with them in two neighbouring zones.

A whole run takes about 40 minutes. `--part` and `--turns` shorten it. The published figures of
`even` and `uneven` are each pooled from runs of three and two turns.
"""

from benchmarks.replicated.parts import PARTS, TURNS, run

__all__ = ["PARTS", "TURNS", "run"]
