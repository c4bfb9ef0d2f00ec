"""The `veilml-service` command. Each subcommand imports only what it needs."""

import os
from pathlib import Path
from typing import Any

import click

from veilml_core.errors import VeilError
from veilml_services.account_commands import accounts


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        os.umask(0o077)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads only slow the start
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
        try:
            return super().invoke(context)
        except VeilError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or type(error).__name__}.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="veilml")
def main() -> None:
    """Run and look after veilml's services. Settings are VEILML_* variables: see docs/settings.md."""


main.add_command(accounts)


@main.command()
def model_store() -> None:
    """Serve accounts, the catalogue and grants."""
    from veilml_services.store.app import run

    run()


@main.command()
def key_holder() -> None:
    """Re-blind models for the runners."""
    from veilml_services.key_holder.app import run

    run()


@main.command()
def protocol_runner() -> None:
    """Serve sessions."""
    from veilml_services.runner.app import run

    run()


@main.command()
def gateway() -> None:
    """Let web pages of the listed origins classify."""
    from veilml_services.gateway.app import run

    run()


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", "hosts", multiple=True, help="A name or IP address that clients use. Repeatable.")
@click.option("--password", "passwords", multiple=True, help="Also make passwords/NAME. Repeatable.")
@click.option("--certificate", "servers", multiple=True, help="Also certify the server NAME. Repeatable.")
@click.option("--renew-ca", is_flag=True, help="Give the CA ten more years. Users then need the new ca.crt.")
def init(
    folder: Path, hosts: tuple[str, ...], passwords: tuple[str, ...], servers: tuple[str, ...], renew_ca: bool
) -> None:
    """Make a CA, a certificate for each service, and passwords in FOLDER.

    Running it again keeps all that exists, but renews a certificate that lacks a host or expires soon.
    """
    from veilml_services.initialise import initialise

    for path in initialise(folder, hosts, passwords, servers, renew_ca=renew_ca):
        click.echo(f"Wrote {path}")


@main.command()
@click.argument("authority", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", "hosts", multiple=True, help="A name or IP address to certify. Repeatable.")
def certify(authority: Path, folder: Path, hosts: tuple[str, ...]) -> None:
    """Write one certificate into FOLDER, from the ca.crt and ca.key in AUTHORITY.

    It is for a Ray node, whose address is known only when it starts.
    """
    from veilml_services import initialise

    initialise.certify(authority, folder, hosts)


@main.command()
@click.option("--live", is_flag=True, help="Ask only whether it runs, not whether it is ready.")
@click.option("--address", envvar="VEILML_METRICS_LISTEN", default="127.0.0.1:9464", show_default=True)
def health(live: bool, address: str) -> None:
    """Exit with 0 if the service on this machine is ready."""
    from veilml_services.common.probe import probe

    ready, text = probe(address, "/healthz" if live else "/readyz")
    click.echo(text)
    raise SystemExit(0 if ready else 1)


@main.command()
def migrate() -> None:
    """Bring the database's tables up to this release."""
    from veilml_services.store.app import open_database

    with open_database(create=True) as database:
        click.echo(f"The database {database.name} is up to date.")


@main.command()
@click.option("--days", type=click.IntRange(1, 3650), default=7, show_default=True, help="How long it lasts.")
def invite(days: int) -> None:
    """Print an invitation with which one person can register."""
    from veilml_services.store.accounts.invitations import create_invitation
    from veilml_services.store.app import open_database

    with open_database() as database:
        click.echo(create_invitation(database, days))


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the database into FILE while the services run. Keep the key file apart from it."""
    from veilml_services.store.app import open_database
    from veilml_services.store.backup import write_backup

    with open_database() as database:
        click.echo(f"Saved {write_backup(database, file)} records in {file}.")


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into an empty database, all of it or nothing."""
    from veilml_services.store.app import open_database
    from veilml_services.store.backup import restore_backup

    with open_database(create=True) as database:
        click.echo(f"Restored {restore_backup(database, file)} records into {database.name}.")


@main.command()
@click.option("--create", is_flag=True, help="Start a key file where there is none.")
@click.option("--abandon", multiple=True, metavar="KEY_ID", help="Give up a lost key, and so its models.")
@click.option("--sealing", is_flag=True, help="Replace the sealing key too, which ends open sessions.")
def rotate_key(create: bool, abandon: tuple[str, ...], sealing: bool) -> None:
    """Add a new primary key to the key file. Older keys go on serving their models."""
    from veilml_services.key_holder.keyset import rotate
    from veilml_services.settings import KeyHolderSettings

    path = KeyHolderSettings.load().key_file
    keyset = rotate(path, create=create, abandon=abandon, sealing=sealing)
    click.echo(f"The primary key is now {keyset.keys[0].public.key_id}. Back up {path} again.")
