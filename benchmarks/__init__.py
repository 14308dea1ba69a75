"""The benchmarks. Run them with `python -m benchmarks`, or one that has a `main` by its name."""

import warnings

from cuefarm.errors import NoFrameWarning

warnings.simplefilter("ignore", NoFrameWarning)  # the frames here are alike on purpose
