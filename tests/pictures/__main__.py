"""`make pictures`: makes the manual's plots and screenshots, and the output that the pilot guide shows."""

import click

from tests.pictures import alarm_kinds, pilot

PARTS = {"alarm-kinds": alarm_kinds.make_pictures, "pilot": pilot.make_pictures}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    for part in parts or PARTS:
        PARTS[part]()


main()
