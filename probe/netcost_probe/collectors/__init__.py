"""What a probe reads on its own node: one file a measurement, all listed here."""

from netcost_probe.collectors.base import Collector
from netcost_probe.collectors.cpu import CpuCollector
from netcost_probe.collectors.dcgm import DcgmCollector
from netcost_probe.collectors.drm import DrmCollector
from netcost_probe.collectors.memory import MemoryCollector
from netcost_probe.collectors.nvml import NvmlCollector
from netcost_probe.settings import ProbeSettings


def collectors_for(settings: ProbeSettings) -> dict[str, Collector]:
    collectors: dict[str, Collector] = {
        "cpu": CpuCollector(settings.proc_root),
        "memory": MemoryCollector(settings.proc_root),
        "drm": DrmCollector(settings.sys_root),
    }
    if settings.dcgm_url:
        return collectors | {"dcgm": DcgmCollector(settings.dcgm_url, settings.sys_root)}
    return collectors | {"nvml": NvmlCollector(settings.sys_root)}
