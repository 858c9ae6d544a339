"""The API page. Swagger UI comes from a package, so the page needs no internet."""

from collections.abc import Callable
from importlib.resources import files
from importlib.resources.abc import Traversable

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

_OWN, _SWAGGER = files(__name__), files("fastapi_offline") / "static"
_FILES = {
    "/docs": (_OWN / "index.html", "text/html"),
    "/docs/page.js": (_OWN / "page.js", "text/javascript"),
    "/docs/swagger-ui-bundle.js": (_SWAGGER / "swagger-ui-bundle.js", "text/javascript"),
    "/docs/swagger-ui.css": (_SWAGGER / "swagger-ui.css", "text/css"),
}
PATHS = frozenset({"/", *_FILES})  # they tell nothing of the models, so they need no token
# The page can reach no other site, and no other site can frame it to have a button pressed.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'"
)


def _sender(file: Traversable, media_type: str) -> Callable[[Request], Response]:
    def docs(request: Request) -> Response:
        return Response(file.read_bytes(), 200, {"Content-Security-Policy": _POLICY}, media_type)

    return docs


def _home(request: Request) -> Response:
    return RedirectResponse("docs")  # relative, so that it holds under a proxy's prefix


def routes() -> list[Route]:
    return [Route("/", _home), *(Route(path, _sender(*file)) for path, file in _FILES.items())]
