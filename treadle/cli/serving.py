"""Turning what AGENT names into the application that `treadle serve` runs."""

from typing import Any

from langgraph_sdk import Auth

from treadle.cli.loading import Loaded, Project, load_object
from treadle.errors import ConfigurationError
from treadle.server import create_app
from treadle.server.app import ROUTE_GROUPS
from treadle.server.process import Site, is_app
from treadle.settings import ServiceSettings


def build_site(loaded: Loaded, *, auth: str | None, worker: bool) -> Site:
    """Return the API and the web chat. `auth` is the command's --auth."""
    project = loaded.project
    if project is None:
        return Site(create_app(loaded.agents, auth=_load_auth_option(auth), worker=worker))

    http = project.keys.http
    http_app = load_http_app(loaded)
    app = create_app(
        loaded.agents,
        auth=_load_project_auth(project, auth),
        worker=worker,
        settings=read_settings(loaded),
        http_app=http_app,
        enable_custom_route_auth=http.enable_custom_route_auth,
        middleware_order=http.middleware_order,
        cors=http.cors.given_keys(),
        disable_routes=[group for group in ROUTE_GROUPS if getattr(http, f"disable_{group}")],
    )
    return Site(app, http_app, http.mount_prefix)


def read_settings(loaded: Loaded) -> ServiceSettings:
    """Return the service's settings, with a project's TTLs."""
    settings = ServiceSettings()
    if loaded.project is None:
        return settings
    keys = loaded.project.keys
    return settings.with_ttls(keys.checkpointer.ttl.given_keys(), keys.store.ttl.given_keys())


def load_http_app(loaded: Loaded) -> Any:
    """Return a project's own app, or None."""
    project = loaded.project
    if project is None or project.keys.http.app is None:
        return None
    found = project.load("http.app", project.keys.http.app)
    if not is_app(found):
        raise project.wrong_type("http.app", found, "a Starlette or FastAPI app")
    return found


def _load_project_auth(project: Project, option: str | None) -> Any:
    reference = project.keys.auth.path
    if reference is None:
        return _load_auth_option(option)
    if option:
        raise ConfigurationError(f"{project.path} has an auth.path, which --auth would replace. Give only one.")
    found = project.load("auth.path", reference)
    if not isinstance(found, Auth):
        raise project.wrong_type("auth.path", found, "a langgraph_sdk.Auth")
    return found


def _load_auth_option(reference: str | None) -> Any:
    if not reference:
        return None
    found = load_object(reference)
    if not (isinstance(found, Auth) or callable(found)):
        raise ConfigurationError(
            f"{reference!r} is not a function or a langgraph_sdk.Auth. Write it as file.py:name or module:name."
        )
    return found
