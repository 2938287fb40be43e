"""What a process embeds, and with which model, as its settings and `store.index` say."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from treadle.errors import ConfigurationError
from treadle.settings import Settings, read_options
from treadle.store.vectors.embedder import Embedder

Kind = Literal["knowledge", "store"]


@dataclass
class Index:
    """How one kind of text is embedded. Documents and memories are of the kind "knowledge"."""

    kind: Kind
    model: str
    embedder: Embedder
    settings: Settings
    fields: tuple[str, ...] = ("$",)
    """The paths of a Store item that are embedded, unless its put names others."""
    dimensions: int | None = None
    """What the operator expects of the model."""
    creating: asyncio.Task[None] | None = None
    """The making of its space, which all who need it wait for."""

    @property
    def digest(self) -> str:
        """Names its space. Processes share their vectors if this is the same."""
        described = [self.kind, self.model, self.settings.embedding_bytes, self.fields, self.dimensions]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:16]


class _StoreIndexOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    embed: Any = None
    dims: PositiveInt | None = None
    fields: list[str] = Field(default=["$"])
    name: str | None = None


class Indexes:
    """A database's indexes in this process. Both are None unless a model is set."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.knowledge: Index | None = None
        self.store: Index | None = None
        self.store_options: Mapping[str, Any] | None = None
        self.embeds_later = False
        """Whether a write leaves the embedding to others, as it does in a service, whose workers embed."""
        if settings.embeddings:
            model = settings.embeddings.strip()
            embedder = Embedder(model, settings)
            self.knowledge = Index("knowledge", model, embedder, settings)
            self.store = Index("store", model, embedder, settings)

    def __iter__(self) -> Iterator[Index]:
        return (index for index in (self.knowledge, self.store) if index)

    def set_store_index(self, given: Mapping[str, Any]) -> None:
        """Embed the Store's items as `store.index` of a langgraph.json says, where `embed` may also be an object."""
        options = read_options(_StoreIndexOptions, "store.index", given)
        embed = options.embed
        if embed is None and self.knowledge is None:
            raise ConfigurationError("store.index names no model. Give it `embed`, or set TREADLE_EMBEDDINGS.")
        if self.knowledge and (embed is None or embed == self.knowledge.model):
            model = self.knowledge.model
            embedder = self.knowledge.embedder
        else:
            model = _name_of(embed)
            embedder = Embedder(embed, self._settings)
        self.store_options = given
        self.store = Index(
            "store", options.name or model, embedder, self._settings, tuple(options.fields), options.dims
        )


def _name_of(embed: Any) -> str:
    """Return a name for a model that is the same in every process."""
    if isinstance(embed, str):
        return embed
    if hasattr(embed, "embed_documents"):
        model = getattr(embed, "model", None) or getattr(embed, "model_name", None)
        if isinstance(model, str):
            return f"{type(embed).__name__}:{model}"
    elif not callable(embed):
        raise ConfigurationError(
            f"store.index.embed is of type {type(embed).__name__}, and must be a model's name, an Embeddings, "
            "or a function from texts to vectors."
        )
    return str(getattr(embed, "__qualname__", type(embed).__qualname__))
