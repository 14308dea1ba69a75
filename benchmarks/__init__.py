"""Run each as `python -m benchmarks.NAME`."""

import warnings

from cuefarm.errors import NoFrameWarning

warnings.simplefilter("ignore", NoFrameWarning)  # the frames here are alike on purpose
