"""Importing tables of sites, and logged readings."""

from contextlib import ExitStack
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, UploadFile
from pydantic import Field

from wirewatch.errors import InputError
from wirewatch.monitor import history_import, site_import
from wirewatch.monitor.store.records import NotFoundError
from wirewatch.readings import open_readings
from wirewatch.table_arguments import parse_table_options
from wirewatch.web.access import Operator
from wirewatch.web.api.schemas import Answer, MessageAnswer
from wirewatch.web.context import DepotOfApp
from wirewatch.web.history_job import HistoryJob
from wirewatch.web.uploads import Uploads
from wirewatch.web.wording import counted, in_page_terms
from wirewatch.work_table import read_work

router = APIRouter(tags=["Sites"])

_LARGEST_SITES_FILE_BYTES = 20_000_000
_LARGEST_HISTORY_BYTES = 2_000_000_000

Options = Annotated[
    str, Form(max_length=10_000, description="As on the command line: `--column km=Chainage`.")
]


class SitesImported(MessageAnswer):
    added: list[str]
    changes: list[site_import.SiteChange]
    retired: list[str] = Field(description="In the table, and still retired.")
    warnings: list[str]
    details: list[str] = Field(description="The warnings and changes, in sentences.")


@router.post("/sites/import", max_body_size=_LARGEST_SITES_FILE_BYTES)
def import_sites(
    depot: DepotOfApp,
    user: Operator,
    file: UploadFile,
    options: Options = "",
    preview: Annotated[bool, Query(description="Only show what would change.")] = False,
) -> SitesImported:
    """Add and update sites from a CSV or xlsx table, sent as the form field `file`."""
    uploads = Uploads([file], depot.data_dir)
    with uploads.reading():
        result = site_import.import_sites(
            depot, uploads.paths[0], parse_table_options(options), by=user.name, preview=preview
        )
    added = counted(len(result.added), "site")
    return SitesImported(
        message=f"This will add {added} and update {result.updated:,}."
        if preview
        else f"Added {added} and updated {result.updated:,}.",
        added=result.added,
        changes=result.changes,
        retired=result.retired,
        warnings=uploads.warnings,
        details=[*(f"Warning: {in_page_terms(warning)}" for warning in uploads.warnings), *result.lines()],
    )


class StackImported(Answer):
    device: str
    first: datetime
    last: datetime
    readings: int
    stored: int = Field(description="Those that were new.")
    left_out: str | None = Field(description="Why none was taken.")
    model: str
    alarms: dict[str, int] = Field(description="In the period of its readings, by kind.")
    standing: list[str] = Field(description="The kinds of those that have not cleared.")


class HistoryImported(Answer):
    running: bool
    step: str
    share: float = Field(description="Of the step, from 0 to 1.")
    failure: str | None
    warnings: list[str]
    stacks: list[StackImported] = Field(description="Empty until it has ended.")


@router.post("/history", status_code=202, max_body_size=_LARGEST_HISTORY_BYTES)
def import_history(
    request: Request,
    depot: DepotOfApp,
    user: Operator,
    files: list[UploadFile],
    work: UploadFile | None = None,
    device: Annotated[str, Form(description="The stack of files that name none.")] = "",
    options: Options = "",
) -> MessageAnswer:
    """Import logged readings from the form field `files`. They are checked at once, and stored afterwards."""
    if request.app.state.history_job and request.app.state.history_job.running:
        raise InputError("another import is running. Try again when it has ended")
    sites, table_options = history_import.known_sites(depot), parse_table_options(options)
    uploads = Uploads([*files, work] if work and work.filename else files, depot.data_dir)
    with uploads.reading():
        paths, work_paths = uploads.paths[: len(files)], uploads.paths[len(files) :]
        windows = read_work(work_paths[0], table_options, sites) if work_paths else {}
        log = open_readings(paths, table_options, sites=sites, device=device or None, scratch=depot.data_dir)
    with ExitStack() as on_failure:
        history_import.check_stacks(depot, on_failure.enter_context(log))
        request.app.state.history_job = HistoryJob(depot, log, windows, uploads.warnings, user.name)
        on_failure.pop_all()
    return MessageAnswer(message=f"Importing the readings of {counted(len(log), 'stack')}.")


@router.get("/history", response_model=HistoryImported)
def get_history_import(request: Request) -> object:
    """Get the progress or the summary of the latest import since the monitor started."""
    if request.app.state.history_job is None:
        raise NotFoundError("nothing has been imported through the API since the monitor started")
    return request.app.state.history_job
