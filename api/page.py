"""Serving the studio, under a policy that lets it load and call nothing but this server."""

import base64
import hashlib
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.responses import HTMLResponse, Response
from starlette.types import Scope

WEB = Path(__file__).parent / "web"


def add_page(app: FastAPI) -> None:
    page = (WEB / "index.html").read_text("utf-8")
    # An import map can only be inline.
    import_map = page.partition('<script type="importmap">')[2].partition("</script>")[0]
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    headers = {
        "Content-Security-Policy": (
            f"default-src 'self'; script-src 'self' 'sha256-{digest}'; base-uri 'none'; "
            "object-src 'none'; form-action 'none'; frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }

    class Files(StaticFiles):
        async def get_response(self, path: str, scope: Scope) -> Response:
            response = await super().get_response(path, scope)
            response.headers.update(headers)
            return response

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers=headers)

    app.mount("/static", Files(directory=WEB))
