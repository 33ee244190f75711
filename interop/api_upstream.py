"""A FastAPI application, which decodes `%2F` before it routes. Run it with a port."""

import sys
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

import uvicorn
from fastapi import Cookie, FastAPI, File, Form, Header, Query, UploadFile
from pydantic import BaseModel, Field

app = FastAPI(title="Staff")


@app.get("/people/export", tags=["payroll"])
def export() -> str:
    return "PAYROLL"


@app.get("/people/{name}/salary", tags=["payroll"])
def salary(name: str) -> str:
    return f"PAYROLL of {name}"


@app.get("/people/{name}", operation_id="person")
def person(name: str) -> str:
    return f"person {name}"


@app.get("/files/{file_path:path}/audit", tags=["payroll"])
def audit(file_path: str) -> str:
    return f"PAYROLL audit of {file_path}"


@app.get("/files/{file_path:path}", operation_id="file")
def file(file_path: str) -> str:
    return f"file {file_path}"


class Colour(StrEnum):
    RED = "red"
    GREEN = "green"


class Card(BaseModel):
    kind: Literal["card"]
    last4: Annotated[str, Field(pattern=r"^[0-9]{4}$")]


class Bank(BaseModel):
    kind: Literal["bank"]
    account: int


class Order(BaseModel):
    pay: Annotated[Card | Bank, Field(discriminator="kind")]
    weight: float
    price: Decimal | None = None
    labels: dict[str, Colour] = {}
    parts: list["Order"] = []


@app.put("/orders/{number}", operation_id="order")
def order(
    number: int,
    body: Order,
    colours: Annotated[list[Colour], Query()],
    trace: Annotated[str, Header()],
    seat: Annotated[str, Cookie()],
    since: float = 0,
) -> str:
    return f"order {number} {body} {colours} {trace} {seat} {since}"


@app.post("/uploads", operation_id="upload")
async def upload(
    data: Annotated[UploadFile, File()], note: Annotated[str, Form()]
) -> str:
    return f"upload {note} {data.filename} {(await data.read()).hex()}"


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
