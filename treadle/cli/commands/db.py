"""`treadle db`, which shows, migrates and stops the database."""

import typer

from treadle.cli import output

app = typer.Typer(name="db")


@app.callback(invoke_without_command=True)
def _db(context: typer.Context) -> None:
    """Show, migrate or stop the database."""
    if context.invoked_subcommand is None:
        status()


@app.command()
def status() -> None:
    """Say where the database is, and whether it runs. Starts nothing."""
    from treadle import loops
    from treadle.cli.storage import public_url, server_version
    from treadle.settings import Settings
    from treadle.store.local import LocalPostgres

    settings = Settings()
    if settings.database_url:
        given = settings.database_url.get_secret_value()
        output.print_fields({"Server": "from TREADLE_DATABASE_URL", "URL": public_url(given)})
        version = loops.call(server_version(given))
        output.print_fields({"Status": f"running, PostgreSQL {version}"})
        return

    local = LocalPostgres(settings.home).status()
    if not local.version:
        state = "not running; it is created on first use"
    elif local.running:
        state = f"running, PostgreSQL {local.version}"
    else:
        state = f"stopped, PostgreSQL {local.version}"
    output.print_fields({"Server": "private", "URL": local.url, "Data": str(local.data), "Status": state})


@app.command()
def url() -> None:
    """Print the URL, with no password. Starts the private server."""
    from treadle.cli import logs
    from treadle.cli.storage import public_url
    from treadle.settings import Settings
    from treadle.store.local import LocalPostgres

    settings = Settings()
    if settings.database_url:
        output.write(public_url(settings.database_url.get_secret_value()))
    else:
        with logs.in_file(settings):
            output.write(LocalPostgres(settings.home, with_pgvector=bool(settings.embeddings)).start())


@app.command()
def migrate() -> None:
    """Bring the tables up to date, as every start does."""
    from treadle import loops
    from treadle.cli.storage import open_database

    with open_database() as database:
        loops.call(database.fetch("SELECT 1"))  # The first query applies the migrations.
    for name in database.migrated:
        output.print_line(f"Applied {name}.")
    output.print_line("The database is up to date.")


@app.command()
def sweep() -> None:
    """Apply the retention settings once, as a worker does every minute. Idle threads are left to a worker."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.settings import ServiceSettings
    from treadle.store import retention

    settings = ServiceSettings()
    with open_database() as database:
        loops.call(retention.sweep(database, settings))
    output.print_line("Removed what has expired.")


@app.command()
def stop() -> None:
    """Stop the private server. Its data stays."""
    from treadle.settings import Settings
    from treadle.store.local import LocalPostgres

    settings = Settings()
    stopped = LocalPostgres(settings.home).stop()
    if stopped:
        output.print_line("Stopped the private PostgreSQL.")
    else:
        output.print_line("The private PostgreSQL is not running.")
    if settings.database_url:
        output.print_note("The server in TREADLE_DATABASE_URL is not Treadle's to stop.")
