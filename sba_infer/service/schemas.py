"""The bodies of requests and responses. Requests are checked by these; all are documented."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

# Stopping at the first bad element keeps a body of a million of them cheap.
Texts = Annotated[list[str], Field(fail_fast=True)]
Pair = Annotated[Texts, Field(min_length=2, max_length=2)]
Score = Annotated[float, Field(ge=-1, le=1, description="Pearson's r, from -1 to 1.")]
Truncated = Annotated[bool, Field(description="Whether a text was cut at max_tokens.")]

# JSON has one kind of number, so 5.0 is an integer.
_WHOLE = BeforeValidator(lambda n: int(n) if type(n) is float and n.is_integer() else n)


class Body(BaseModel):
    """A request."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    def all_texts(self) -> list[str]:
        """The first field's."""
        texts: list[str] = next(iter(vars(self).values()))
        return texts

    def place(self, position: int) -> str:
        """Where in the body the text at this position of `all_texts` is."""
        return f"{next(iter(type(self).model_fields))}[{position}]"


class ScoreRequest(Body):
    pairs: list[Pair] = Field(
        fail_fast=True,
        description="Pairs of texts.",
        examples=[[["How do I get a refund?", "I want my money back"]]],
    )
    attention: bool = Field(False, description="Also give each token's attention weight.")

    def all_texts(self) -> list[str]:
        return [text for pair in self.pairs for text in pair]

    def place(self, position: int) -> str:
        return f"pairs[{position // 2}][{position % 2}]"


def _as_texts(given: object) -> object:
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list):
        raise ValueError("must be a string or an array of strings")
    first = given[0] if given else None
    if type(first[0] if first and isinstance(first, list) else first) is int:
        raise ValueError("holds token ids, which belong to another tokenizer. Send the texts")
    return given


class EmbeddingsRequest(Body):
    model_config = ConfigDict(extra="ignore")  # clients add fields of their own

    input: Annotated[Texts, BeforeValidator(_as_texts, json_schema_input_type=str | list[str])] = (
        Field(description="A text or several. Token ids are refused.", examples=["怎么退款"])
    )
    model: str | None = Field(None, description="Ignored: the server has one model.")
    encoding_format: Literal["float", "base64"] | None = Field(
        "float", description="base64 holds little-endian 32-bit floats."
    )
    dimensions: Annotated[int, _WHOLE] | None = Field(
        None, description="If given, the model's own dimension."
    )


def _as_document(given: object) -> object:
    if not isinstance(given, str | dict):
        raise ValueError("must be a string, or an object with a `text`")
    return {"text": given} if isinstance(given, str) else given


def _not_empty(given: list[Any]) -> list[Any]:
    if not given:
        raise ValueError("is empty, so there is nothing to rank")
    return given


class Document(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    text: str


class RerankRequest(Body):
    model_config = ConfigDict(extra="ignore")

    query: str = Field(description="What to rank by.", examples=["where is my parcel"])
    documents: Annotated[
        list[Annotated[Document, BeforeValidator(_as_document, str | Document)]],
        Field(fail_fast=True, json_schema_extra={"minItems": 1}),
        AfterValidator(_not_empty),
    ] = Field(description="The texts to rank.", examples=[["Cancel my order", "Track a parcel"]])
    top_n: Annotated[int, Field(ge=1), _WHOLE] | None = Field(
        None, description="The most results. By default, all."
    )
    return_documents: bool | None = Field(True, description="False leaves out each `document`.")
    rank_fields: Annotated[list[Literal["text"]], Field(fail_fast=True)] | None = Field(
        None, description="Only `text` can be ranked."
    )
    model: str | None = Field(None, description="Ignored: the server has one model.")

    def all_texts(self) -> list[str]:
        return [self.query, *(document.text for document in self.documents)]

    def place(self, position: int) -> str:
        return f"documents[{position - 1}]" if position else "query"


Value = str | float | bool | None


def _as_values(given: object) -> object:
    if any(isinstance(v, list | dict) for v in (given if isinstance(given, list) else [given])):
        raise ValueError("must be a string, a number, a boolean or null, or an array of these")
    return given


class SearchRequest(Body):
    queries: Texts = Field(description="The texts to look up.", examples=[["where is my parcel"]])
    top_k: Annotated[int, Field(ge=1, le=1000), _WHOLE] = Field(
        5, description="The most hits for each query."
    )
    min_score: float | None = Field(
        None,
        ge=-1,
        le=1,
        description="The lowest score of a hit. By default the server's floor; -1 for any.",
    )
    group_by: str | None = Field(
        None, description="A key of the metadata. Each of its values has one hit at most."
    )
    where: dict[str, Annotated[Any, BeforeValidator(_as_values, Value | list[Value])]] | None = (
        Field(None, description="Keys of the metadata, each with the value or values to keep.")
    )


class ClassifyRequest(Body):
    texts: Texts = Field(description="The texts to classify.", examples=[["where is my parcel"]])


class TokenWeight(BaseModel):
    token: str = Field(description="One that starts with ## continues a word.")
    weight: float = Field(description="A text's weights add up to 1.")


class ScoreResult(BaseModel):
    score: Score
    match: bool = Field(description="Whether the score reaches the model's threshold.")
    probability: float = Field(description="The score, calibrated on validation data.")
    truncated: Truncated
    attention: list[list[TokenWeight]] = Field(
        default_factory=list, description="On request: the tokens of each of the two texts."
    )


class ScoreResponse(BaseModel):
    results: list[ScoreResult] = Field(description="One for each pair, in order.")


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int = Field(description="The text's position in the input.")
    embedding: list[float] | str = Field(description="A dot product of two is their score.")
    truncated: Truncated


class Usage(BaseModel):
    prompt_tokens: int = Field(description="The tokens that the network read.")
    total_tokens: int = Field(description="The same number.")


class EmbeddingsResponse(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str = Field(description="The bundle's name.")
    usage: Usage


class RerankResult(BaseModel):
    index: int = Field(description="The document's position in the request.")
    relevance_score: float = Field(ge=0, le=1, description="The probability of a match.")
    score: Score
    document: Document = Field(
        default_factory=lambda: Document(text=""), description="Its fields that are strings."
    )
    truncated: Truncated


class RerankResponse(BaseModel):
    results: list[RerankResult] = Field(description="Best first.")
    model: str = Field(description="The bundle's name.")
    usage: Usage


class ModelCard(BaseModel):
    id: str = Field(description="The bundle's name.")
    object: Literal["model"]
    created: int = Field(description="Always 0: a bundle records no time.")
    owned_by: str


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[ModelCard] = Field(description="The one model.")


class Hit(BaseModel):
    id: int | str
    text: str
    score: Score
    metadata: Any = Field(description="What was stored with the text, such as its answer.")


class SearchResult(BaseModel):
    hits: list[Hit] = Field(description="Best first. Empty means no match.")
    truncated: Truncated


class SearchResponse(BaseModel):
    results: list[SearchResult] = Field(description="One for each query, in order.")


class ClassifyResult(BaseModel):
    label: str
    probability: float
    truncated: Truncated


class ClassifyResponse(BaseModel):
    results: list[ClassifyResult] = Field(description="One for each text, in order.")


class Info(BaseModel):
    model: str = Field(description="The bundle's name.")
    version: str = Field(description="Of sba-infer.")
    task: Literal["similarity", "classify"]
    fingerprint: str = Field(description="Vectors compare only under the same fingerprint.")
    backend: str
    precision: str
    dimension: int
    threshold: float | None = Field(description="Null for a classifier.")
    labels: list[str] = Field(description="A classifier's labels.")
    index_size: int | None = Field(description="The index's entries. Null without an index.")
    min_score: float | None = Field(description="The floor of /search. Null without an index.")
    workers: int
    threads: int = Field(description="Of each worker.")
    max_tokens: int = Field(description="A text is cut after this many.")
    max_texts: int = Field(description="In one request. A pair is two.")
    max_bytes: int = Field(description="In one request's body.")


class Health(BaseModel):
    status: Literal["ok"]


class Error(BaseModel):
    message: str = Field(description="For people.")
    type: str = Field(description="The kind of error, as OpenAI names it.")
    param: str | None = Field(description="The field or element at fault, as in pairs[3][1].")
    code: str = Field(description="For programs: one for each status.")


class ErrorResponse(BaseModel):
    error: Error
