"""What packages that read files, explain models or export them may use of the core's own code.

It has the version of the plugin interface. This module has the wording of messages, the writing of
files and the finding of plugins. `toolkit.models` has the parts of a `Model`, `toolkit.data` what a
reader needs, `toolkit.encoding` the rules for reading cells, and `toolkit.objectives` the losses.
`toolkit.fitting` and `toolkit.scoring` train and score, and `toolkit.profiles` has the counts.
"""

from hedgerow._advice import advice_on_setting, advising, own_spelling
from hedgerow._files import atomic_write, writing_in
from hedgerow._registry import create as create_plugin
from hedgerow._registry import names as plugin_names
from hedgerow._words import counted, listed, nearest, quantity, shown, suggest, warn_user

__all__ = [
    "advice_on_setting",
    "advising",
    "atomic_write",
    "counted",
    "create_plugin",
    "listed",
    "nearest",
    "own_spelling",
    "plugin_names",
    "quantity",
    "shown",
    "suggest",
    "warn_user",
    "writing_in",
]
