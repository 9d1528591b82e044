"""What `%tfprof set` chose. The magic and the panel both start from it."""

from nbdebug.profiler.options import NOTEBOOK_DEFAULTS, Options

current: Options = NOTEBOOK_DEFAULTS
