"""The SDK's cron routes, which say that there are no crons. A 404 would pass for a wrong URL."""

from treadle.errors import InvalidInputError
from treadle.server.dependencies import new_router

router = new_router("crons")


@router.post("/threads/{thread_id}/runs/crons", include_in_schema=False)
@router.post("/runs/crons", include_in_schema=False)
@router.api_route("/runs/crons/{rest}", methods=["GET", "POST", "PATCH", "DELETE"], include_in_schema=False)
async def refuse_crons() -> None:
    raise InvalidInputError("Crons are not supported. Have a scheduler of your own create the runs.")
