"""What packages that read files, explain models or export them may use of the core's own code.

It has the version of the plugin interface. This module has the wording of messages and the writing
of files, `toolkit.models` the parts of a `Model`, and `toolkit.data` what a reader needs.
"""

from hedgerow._files import atomic_write, writing_in
from hedgerow._words import counted, listed, nearest, shown, suggest

__all__ = ["atomic_write", "counted", "listed", "nearest", "shown", "suggest", "writing_in"]
