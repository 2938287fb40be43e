"""`treadle db`."""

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
        output.fields({"Server": "from TREADLE_DATABASE_URL", "URL": public_url(given)})
        output.fields({"Status": f"running, PostgreSQL {loops.call(server_version(given))}"})
        return
    local = LocalPostgres(settings.home).status()
    state = f"{'running' if local.running else 'stopped'}, PostgreSQL {local.version}"
    output.fields(
        {
            "Server": "private",
            "URL": local.url,
            "Data": str(local.data),
            "Status": state if local.version else "not running; it is created on first use",
        }
    )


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
            output.write(LocalPostgres(settings.home).start())


@app.command()
def migrate() -> None:
    """Bring the tables up to date, as every start does."""
    from treadle import loops
    from treadle.cli.storage import open_database

    with open_database() as database:
        loops.call(database.fetch("SELECT 1"))  # the first use migrates
    output.say("".join(f"Applied {name}.\n" for name in database.migrated) + "The database is up to date.")


@app.command()
def stop() -> None:
    """Stop the private server. Its data stays."""
    from treadle.settings import Settings
    from treadle.store.local import LocalPostgres

    settings = Settings()
    stopped = LocalPostgres(settings.home).stop()
    output.say("Stopped the private PostgreSQL." if stopped else "The private PostgreSQL is not running.")
    if settings.database_url:
        output.note("The server in TREADLE_DATABASE_URL is not Treadle's to stop.")
