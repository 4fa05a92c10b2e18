"""Options of the commands that can write their table to a file."""

import click

html_option = click.option("--html", metavar="FILE", help="Write a report that any browser opens, offline.")
csv_option = click.option("--csv", metavar="FILE", help="Write the table for a spreadsheet.")
