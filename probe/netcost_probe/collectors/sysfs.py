"""GPUs as sysfs shows them."""

from pathlib import Path

from netcost.model.measurements import Gpu

# Servers also have a management controller's display chip, which is no GPU.
VENDORS = {"0x1002": "amd", "0x8086": "intel", "0x10de": "nvidia"}

_DISPLAY_CLASS = "0x03"


def attribute(device: Path, name: str) -> str:
    """Empty if the driver has no such attribute, or will not answer, as for a sleeping card."""
    try:
        return (device / name).read_text(errors="replace").strip()
    except OSError:
        return ""


def unread_nvidia_gpus(sys_root: Path) -> list[Gpu]:
    """The NVIDIA GPUs on the PCI bus, with no values, numbered as NVML numbers them."""
    count = sum(
        VENDORS.get(attribute(device, "vendor")) == "nvidia"
        and attribute(device, "class").startswith(_DISPLAY_CLASS)
        for device in sys_root.glob("bus/pci/devices/*")
    )
    return [Gpu(id=str(index), vendor="nvidia") for index in range(count)]
