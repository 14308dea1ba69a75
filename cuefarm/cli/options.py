"""The ways in which commands point at part of a job."""

import click

job_argument = click.argument("job")
layer_option = click.option("--layer", metavar="NAME", help="Only this layer.")
frames_option = click.option("--frames", metavar="RANGE", help="Only these, such as 1-10,25.")
