import asyncio
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

app = FastAPI()


@app.get("/", response_class=HTMLResponse, include_in_schema=False)
def home(request: Request):
    return f"""<h1>Home</h1>
        <a href="{request.url_for("read_item", item_id=1)}">Item</a>
        <a href="/latest">Redirect</a>
        <a href="/items/3/">Extra slash</a>
        <a href="/stream">Stream</a>"""


@app.get("/items/{item_id}")
def read_item(item_id: int):
    return {"item_id": item_id}


@app.post("/orders")
def place_order():
    return {"order": "placed"}


@app.get("/latest")
def latest(request: Request):
    return RedirectResponse(request.url_for("read_item", item_id=2))


@app.get("/stream")
def stream():
    async def pieces():
        yield "<!doctype html><p>The first piece</p>"
        # The test makes this file once it has seen the first piece.
        seen = Path("seen")
        while not seen.exists():
            await asyncio.sleep(0.1)
        seen.unlink()
        yield "<p>The last piece</p>"

    return StreamingResponse(pieces(), media_type="text/html")
