"""Keeps `resume` from being a way around the checks of `replay`."""

from collections.abc import Sequence

from bytelab.environments.catalogue import builtin
from bytelab.privacy.planning import missing_variables, with_environments
from bytelab.trust.consent import require_consent
from bytelab.trust.soundness import require_no_links, require_sound
from bytelab.trust.started import recall_secrets, started_here
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import Run


def require_resumable(run: Run, consent_given: bool, foreign: Sequence[str] = ()) -> None:
    """`foreign` has what else of a sender's would be booted or built."""
    require_no_links(run)
    if run.partial:
        require_sound(run.plan, str(run.path))
        if not started_here(run):
            require_consent(run.plan, consent_given, foreign)
        if gone := {e.name for e in run.plan.environments if not e.source} - builtin().keys():
            raise InputError(f"this bytelab has no environment {min(gone)}; replay {run.path}")
        recall_secrets(run)
        if missing := missing_variables(with_environments(run.plan)):
            raise InputError(
                f"{run.path} does not keep the secrets that its commands need; "
                f"export {' and '.join(missing)} again"
            )
