"""Options of the commands that can write their table to a file."""

import click

from compress.cli.shared import PATH

html_option = click.option("--html", type=PATH, metavar="FILE", help="Write a report that any browser opens, offline.")
csv_option = click.option("--csv", type=PATH, metavar="FILE", help="Write the table for a spreadsheet.")
