"""`bytelab doctor`."""

import click


@click.command("doctor")
@click.option(
    "--verify",
    is_flag=True,
    help="Also measure work whose answer is known, in a minute or two, and exit with 1 if the lab "
    "gets any wrong. The output is what a bug report needs.",
)
@click.option(
    "--kernel",
    metavar="NAME",
    help="With --verify: the kernel of its guests. Default: stock, if that has been built.",
)
def command(verify: bool, kernel: str | None) -> int:
    """Say what this machine can measure, and what will add noise.

    Each problem comes with its remedy. The lab never changes a setting itself.
    """
    if verify:
        from bytelab.doctor.verify.command import verify_machine

        return verify_machine(kernel)
    if kernel:
        raise click.UsageError("--kernel is for the guests of --verify; add that")
    _diagnose()
    return 0


def _diagnose() -> None:
    from bytelab.doctor.checks import abilities, noise_sources
    from bytelab.host.probe import describe_machine
    from bytelab.terminal.console import print_table

    machine = describe_machine()
    print(f"{machine['cpu']['model']}, Linux {machine['kernel']['release']}, {machine['libc']}")
    for title, checks in (("what can be measured", abilities), ("noise", noise_sources)):
        rows = []
        for check in checks():
            rows.append([check.subject, "!" if check.remedy else "ok", check.state])
            if check.remedy:
                rows.append(["", "", f"remedy: {check.remedy}"])
        print()
        print_table([title, "", ""], rows)
