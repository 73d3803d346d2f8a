from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._readings import Inputs, output_option, plots_option, readings_inputs
from wirewatch.durations import DAY_S
from wirewatch.errors import InputError

if TYPE_CHECKING:
    from wirewatch.model import Method, StackModel


def _describe(model: "StackModel") -> str:
    summary = model.summary
    return (
        f"{model.device}: {(summary.last_s - summary.first_s) / DAY_S:.1f} days, "
        f"{summary.coldest_c:.1f} to {summary.hottest_c:.1f} C, {summary.slope_mm_per_k:.1f} mm/K. "
        f"Detects steps from {summary.smallest_step_mm:.0f} mm "
        f"and creep from {summary.smallest_creep_mm:.0f} mm."
    )


@click.command()
@output_option
@click.option(
    "--method", type=click.Choice(["wirewatch", "paper"]), default="wirewatch", help="Filter and rule."
)
@click.option("--new-baseline", is_flag=True, help="Take this log's level as normal, after re-tensioning.")
@plots_option
@readings_inputs
def command(
    inputs: Inputs,
    output: Path,
    method: "Method",
    new_baseline: bool,
    plots: bool,
) -> None:
    """Learn each device's healthy curve and alarm limits from READINGS: files, folders or workbooks.

    A long log needs no cutting: a healthy stretch is found in it.
    Models already in the output folder hand on their baselines, so creep is never learned as normal.
    """
    from wirewatch.alarms.evidence import time_text
    from wirewatch.model import load_models, save_models
    from wirewatch.training import train

    sites = inputs.sites()
    readings = click.get_current_context().with_resource(inputs.readings(sites))
    work = inputs.work(sites, readings)
    previous = load_models(output) if any(output.glob("[!.]*.json")) and not new_baseline else {}
    training = train(readings, sites, previous, method, work)
    save_models(training.models, output)
    yardstick = "no change" if method == "paper" else "line"
    for model in training.models.values():
        summary = model.summary
        click.echo(_describe(model))
        click.echo(f"  Trained on {time_text(summary.first_s)} to {time_text(summary.last_s)}.")
        click.echo(
            f"  RMS error, mm: {yardstick} {summary.line_error_mm:.2f}, "
            f"network {summary.unpruned_error_mm:.2f}, "
            f"pruned to {summary.rules} rules {summary.pruned_error_mm:.2f}, "
            f"quantised {summary.quantised_error_mm:.2f}"
        )
        for warning in model.warnings:
            click.secho(f"  Warning: {warning}", fg="yellow")

    if plots:
        from tqdm import tqdm

        from wirewatch.plots import plot_device
        from wirewatch.replay import replay

        trained_on = {
            device: readings.between(device, model.summary.first_s, model.summary.last_s + 1)
            for device, model in training.models.items()
        }
        result = replay(trained_on, sites, training.models, work)
        for device, model in tqdm(training.models.items(), "Plotting", disable=None, delay=2, leave=False):
            curves, ground_mm = result.curves[device], readings.grounds_mm.get(device)
            plot_device(
                output / f"{device}.png",
                _describe(model),
                trained_on[device],
                curves,
                result.alarms_of(device),
                ground_mm,
            )
    click.echo(f"Wrote {len(training.models)} model(s) to {output}.")
    if training.failures:
        raise InputError(
            "\n".join(f"{device} was not trained: {why}" for device, why in training.failures.items())
        )
