"""`cuefarm web`."""

import webbrowser

import click

from cuefarm.cli.daemons import has_screen
from cuefarm.cli.output import say
from cuefarm.client.farm import connect


@click.command()
@click.argument("job", required=False)
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open nothing.")
def web(job: str | None, only_print: bool) -> None:
    """Open the farm's page in a browser, signed in as you.

    The link works once, within ten minutes. To share a view, copy its address from the browser.

    \b
      cuefarm web
      cuefarm web lighting --print
    """
    with connect() as farm:
        link = farm.web(job)
    # With no screen, a browser for the terminal would be opened, and the page needs JavaScript.
    if only_print or not (has_screen() and webbrowser.open(link)):
        say("Open this in a browser. It signs you in, once, within ten minutes.")
        click.echo(link)
    else:
        say(f"Opened {link.partition('?')[0]} in your browser.")
