"""Completion in the shell: its script, and the names that come from the farm."""

import os
import shlex
from collections.abc import Callable, Iterable

import click

from cuefarm.client.farm import Farm, connect
from cuefarm.errors import Error

_VARIABLE = "_CUEFARM_COMPLETE"
_PATIENCE_SECONDS = 0.5
_Completer = Callable[[click.Context, click.Parameter, str], list[str]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which Tab completes commands, options, jobs, layers and hosts.

    \b
      cuefarm completion bash >> ~/.bashrc
      cuefarm completion zsh >> ~/.zshrc
      cuefarm completion fish >> ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    if shell == "zsh":  # which has no completion until it is turned on
        click.echo("(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }")
    if script := get_completion_class(shell):
        click.echo(script(context.find_root().command, {}, "cuefarm", _VARIABLE).source())


def _from_the_farm(names: Callable[[Farm, click.Context], Iterable[str]]) -> _Completer:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            with connect(timeout=_PATIENCE_SECONDS) as farm:
                found = sorted({name for name in names(farm, context) if name.startswith(typed)})
        except Error:
            return []
        # The other shells quote what they insert.
        is_bash = os.environ.get(_VARIABLE, "").startswith("bash")
        return list(map(shlex.quote, found)) if is_bash else found

    return complete


def _layers(farm: Farm, context: click.Context) -> Iterable[str]:
    # While an option waits for its value, click leaves the arguments unassigned.
    job = context.params.get("job") or next(iter(context.args), "")
    job = job if isinstance(job, str) else job[0]
    return (name for each in farm.job(job).layers() for name in (each.name, each.group) if name)


job_names = _from_the_farm(lambda farm, _: (job.name for job in farm.jobs(all=True)))
layer_names = _from_the_farm(_layers)
host_names = _from_the_farm(lambda farm, _: (host.name for host in farm.hosts()))
pool_names = _from_the_farm(lambda farm, _: (pool.name for pool in farm.pools()))
file_names = click.Path().shell_complete
