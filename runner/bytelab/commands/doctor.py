"""`bytelab doctor`."""

import click


@click.command("doctor")
def command() -> None:
    """Say what this machine can measure, and what will add noise.

    Each problem comes with its remedy. The lab never changes a setting itself.
    """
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
