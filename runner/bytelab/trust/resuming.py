"""Keeps `resume` from being a way around the checks of `replay`."""

from bytelab.privacy.planning import missing_variables
from bytelab.trust.consent import require_consent
from bytelab.trust.soundness import require_no_links, require_sound
from bytelab.trust.started import recall_secrets, started_here
from bytelab_analysis.errors import InputError
from bytelab_analysis.rundir import Run


def require_resumable(run: Run, consent_given: bool) -> None:
    require_no_links(run)
    if run.partial:
        require_sound(run.plan, str(run.path))
        if not started_here(run):
            require_consent(run.plan, consent_given)
        recall_secrets(run)
        if missing := missing_variables(run.plan.cells):
            raise InputError(
                f"{run.path} does not keep the secrets that its commands need; "
                f"export {' and '.join(missing)} again"
            )
