"""Commands that run the service."""

import typer

app = typer.Typer()


@app.command()
def serve(host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Run the API, the dashboard and the training workers."""
    import uvicorn

    from service.app import create_app
    from service.db import Database
    from service.db.migrate import migrate
    from service.settings import Settings

    settings = Settings()
    migrate(Database(settings.database_url))
    uvicorn.run(create_app(settings), host=host, port=port, access_log=False)
