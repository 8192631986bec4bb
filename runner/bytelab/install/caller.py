"""The environment that the lab was called with, before the flake's wrappers changed it.

Those put the pinned tools first on PATH and shield the lab's Python. The outermost one
(runner/default.nix) first saves each variable that they touch: BYTELAB_CALLER_NAME is "=VALUE",
or empty if NAME was not set.
"""

import os

from bytelab.privacy.variables import DECLARED

_SAVED = "BYTELAB_CALLER_"


def caller_environment() -> dict[str, str]:
    """What a user's own commands get. Outside Nix it is this process's environment."""
    whole = os.environ.copy()
    environment = {k: v for k, v in whole.items() if not k.startswith(DECLARED)}
    for key, saved in whole.items():
        if key.startswith(_SAVED):
            del environment[key]
            if saved:
                environment[key.removeprefix(_SAVED)] = saved[1:]
            else:
                environment.pop(key.removeprefix(_SAVED), None)
    return environment
