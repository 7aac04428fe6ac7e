"""hotloop makes array programs faster on your own CPU, verifies them and shows its evidence."""

from hotloop.api import capture, tune
from hotloop.errors import HotloopError
from hotloop.search.result import TuneResult

__all__ = ["HotloopError", "TuneResult", "capture", "tune"]
