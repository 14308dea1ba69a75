"""Installs the agent as a service, with the options and the farm that the command was given."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from click.core import ParameterSource

from cuefarm.cli.options import with_options
from cuefarm.cli.output import say
from cuefarm.client.config import CONFIG_NAME, Config, config_text
from cuefarm.errors import Error, InvalidInput
from cuefarm.system.files import write_secret
from rqd_py.keeper.platforms import machine
from rqd_py.keeper.platforms.shared import Service
from rqd_py.settings import Settings

# They are eager, which keeps them out of settings files.
service_options = with_options(
    [
        click.option(
            "--install-service",
            "install",
            is_flag=True,
            is_eager=True,
            help="On Windows, run it as a service with these options, from now on.",
        ),
        click.option(
            "--service-account",
            "account",
            metavar="NAME",
            is_eager=True,
            help="Whom that service and its frames run as.  [default: NetworkService]",
        ),
        click.option(
            "--remove-service", "remove", is_flag=True, is_eager=True, help="Stop and remove it."
        ),
    ]
)


def install_service(settings: Settings, config: Config, account: str | None) -> None:
    """Installs the service, or gives an installed one these settings. Its frames carry on."""
    with _the_service() as service:
        if settings.exit_when_idle_seconds is not None:
            raise InvalidInput(
                "--exit-when-idle is not for a service, which would return. Drop it."
            )
        options = _stated_options()
        data = settings.data if "data" in options else service.folder / "data"
        for path in (
            data,
            options.get("log_root"),
            settings.frame_tmp,
            *settings.path_map.values(),
        ):
            if path:
                service.check_path(str(path))
        password = _password_of(account, service, settings) if account else None
        service.prepare(account, data)
        lines = (f"{key} = {_toml(value)}" for key, value in (options | {"data": data}).items())
        write_secret(service.folder / "settings.toml", "\n".join(["[agent]", *lines, ""]).encode())
        write_secret(service.folder / CONFIG_NAME, config_text(config).encode())
        account = service.start(account, password, data, bool(settings.owner_idle_seconds))
    say(f"The service has started, and runs every frame as {account}.")
    say(f"Its settings are in {service.folder}, and its log is {data / 'agent.log'}.")


def remove_service() -> None:
    with _the_service() as service:
        service.remove()
    say(f"The service is removed. Running frames carry on, and its files stay in {service.folder}.")


@contextmanager
def _the_service() -> Iterator[Service]:
    if not (service := machine.service()):
        raise InvalidInput(
            "The agent installs a service only on Windows. "
            "Here, give systemd the unit deploy/cuefarm-agent.service."
        )
    try:
        yield service
    except OSError as error:
        raise Error(str(error)) from None


def _stated_options() -> dict[str, object]:
    """Returns the options that were given in any way, as a settings file would have them."""
    context = click.get_current_context()
    stated = (
        (each.name, context.params[each.name])
        for each in context.command.params
        if each.name and not each.is_eager
        if context.get_parameter_source(each.name) is not ParameterSource.DEFAULT
    )
    return {key: x.absolute() if isinstance(x, Path) else x for key, x in stated if x is not None}


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _password_of(account: str, service: Service, settings: Settings) -> str | None:
    if service.is_root(account) and not settings.allow_root:
        raise InvalidInput(
            f"As {account}, anyone who can submit a job would own this machine. "
            "Name another --service-account, or add --allow-root."
        )
    if not service.needs_password(account):
        return None
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt(f"The password of {account}", hide_input=True, err=True))
