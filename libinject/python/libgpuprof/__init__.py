"""gpuprof in Python: measure a callable's kernels, mark ranges, and read runs and sweeps."""

from ._api import flush, load, measure, pause, range, results, resume, start, tag
from ._native import Error
from ._results import Kernel, Measurement, Point, Range, Report, Sweep

__all__ = [
    "Error",
    "Kernel",
    "Measurement",
    "Point",
    "Range",
    "Report",
    "Sweep",
    "flush",
    "load",
    "measure",
    "pause",
    "range",
    "results",
    "resume",
    "start",
    "tag",
]
