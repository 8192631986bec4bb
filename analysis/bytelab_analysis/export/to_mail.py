"""Plain text of at most 72 columns, for a mailing list or a commit message."""

from typing import TextIO

from bytelab_analysis.document.to_mail import mail_text
from bytelab_analysis.report.mail import mail_blocks
from bytelab_analysis.rundir import Run


def write(run: Run, out: TextIO) -> None:
    out.write(mail_text(mail_blocks(run)))
