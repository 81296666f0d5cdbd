"""What a page is made of. Sections fill these with plain text, and page.html has one macro for each."""

import base64
from dataclasses import dataclass, field
from typing import NamedTuple


class Picture(NamedTuple):
    address: str
    width: int
    height: int
    alt: str

    @classmethod
    def embed(cls, content: bytes, media_type: str, width: int, height: int, alt: str) -> "Picture":
        return cls(f"data:{media_type};base64,{base64.b64encode(content).decode()}", width, height, alt)


class Chart(NamedTuple):
    title: str
    picture: Picture
    caption: str


class Cell(NamedTuple):
    text: str
    note: str = ""  # a smaller second line
    tone: str = ""  # "gain", "loss" or "neutral" makes it a badge


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Cell]]


class Strip(NamedTuple):
    """One image, seen several ways."""

    name: str
    views: dict[str, Picture]


class Gallery(NamedTuple):
    title: str
    strips: list[Strip]
    caption: str


class Fold(NamedTuple):
    """Reference matter, closed until it is asked for."""

    title: str
    table: Table | None = None
    facts: dict[str, str] | None = None


@dataclass
class Section:
    """Its parts appear in the order of these fields. One with a title alone is left out."""

    title: str
    introduction: str = ""
    table: Table | None = None
    galleries: list[Gallery] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.table or self.galleries or self.charts or self.folds)


class Headline(NamedTuple):
    kind: str
    verdict: list[str]
    notes: list[str]
    figures: dict[str, str]
