"""schemathesis, with requests that fit the exporter's description and requests that do not."""

import asyncio

import pytest
from hypothesis import HealthCheck, given, settings

from netcost.model.measurements import Gpu, Load
from netcost.model.protocol import Report
from netcost_exporter.settings import AccessSettings

CHECKS = (
    *("not_a_server_error", "negative_data_rejection", "status_code_conformance"),
    *("content_type_conformance", "response_schema_conformance", "response_headers_conformance"),
)


def try_all_operations(url):
    import schemathesis  # It takes a second, which the quick tests are spared.

    checks = [getattr(schemathesis.checks, name) for name in CHECKS]
    schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
    schema.config.generation.update(with_security_parameters=False)
    statuses = {}
    for operation in (found.ok() for found in schema.get_all_operations()):
        cases = operation.as_strategy()
        if operation.body:
            cases |= operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)

        @settings(
            max_examples=settings.default.max_examples // 5,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def conforms(case):
            response = case.call_and_validate(checks=checks, headers={"Authorization": "Bearer t"})
            statuses.setdefault(case.operation.label, set()).add(response.status_code)

        conforms()
    return statuses


@pytest.mark.slow
async def test_every_answer_fits_the_description(rig):
    await rig.start(access=AccessSettings(token="t"))
    load = Load(latest=0.5, mean=0.5, deviation=0.1)
    for name in "01":  # Names that the generator is quick to guess.
        await rig.add(name, Report(cpu=load, memory=load, gpus=[Gpu(id="0", vendor="amd")]))
    await rig.wait_for_links(2)
    statuses = await asyncio.to_thread(try_all_operations, rig.url)
    tried = {label.split()[1] for label in statuses}
    assert tried | {"/openapi.json"} == (await rig.get("/openapi.json"))["paths"].keys()
    assert {200, 400} <= statuses["GET /api/v1/matrix"]
    assert 400 in statuses["POST /api/v1/remeasure"] & statuses["PUT /api/v1/used-pairs"]
