"""The public names, signatures, flags and routes. Each line of interface.txt is a promise."""

import dataclasses
import inspect
from importlib.metadata import distribution
from pathlib import Path

import click
import pytest
from starlette.testclient import TestClient

import sba_bench
import sba_export
import sba_infer
import sba_train
from sba_infer.cli import main
from sba_infer.search.duplicates import Deduplicated, Duplicate
from sba_infer.search.index import Hit
from sba_infer.service import ServiceOptions
from sba_infer.service.app import App
from sba_infer.service.routes import Deployment
from sba_train.api import Trained

HERE = Path(__file__).parent
STORED = HERE / "stored" / "1"
SPECIAL = ("__enter__", "__exit__", "__len__", "__fspath__")


def signature(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        place = "keyword" if p.kind == p.KEYWORD_ONLY else position
        yield f"{name}({place}: {p.name}{'' if p.default is p.empty else f' = {p.default!r}'})"


def members(name, instance):
    for member in dir(instance):
        if member in SPECIAL or not member.startswith("_"):
            value = getattr(instance, member)
            takes_arguments = inspect.ismethod(value) and member not in SPECIAL
            yield from (
                signature(f"{name}.{member}", value) if takes_arguments else [f"{name}.{member}"]
            )


def library():
    for package in (sba_infer, sba_train, sba_export, sba_bench):
        for name in getattr(package, "__all__", ()):
            value, name = getattr(package, name), f"{package.__name__}.{name}"
            # Users get these from `load` and `raise`, and never call them.
            made = value in (sba_infer.Model, sba_infer.SbaError)
            yield from [name] if made else signature(name, value)
    model = sba_infer.load(STORED / "pairs.sba")
    yield from members("Model", model)
    yield from members("Model.segmenter", model.segmenter)
    yield from members("Index", sba_infer.Index(model))
    for result in (Hit, Deduplicated, Duplicate, Trained):
        fields = getattr(result, "_fields", None) or [f.name for f in dataclasses.fields(result)]
        yield from (f"{result.__name__}({position}: {f})" for position, f in enumerate(fields))


def commands():
    for point in distribution("sba-infer").entry_points.select(group="console_scripts"):
        yield point.name
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"sba {name}"
        parameters = main.get_command(context, name).params
        arguments = [p for p in parameters if isinstance(p, click.Argument)]
        for p in parameters:
            flag = f"argument {arguments.index(p)}" if p in arguments else " ".join(p.opts)
            default = p.to_info_dict()["default"]
            shown = " required" if p.required else "" if default is None else f" = {default}"
            yield f"sba {name} {flag}{shown}"
            yield from (f"sba {name} {flag} {choice}" for choice in getattr(p.type, "choices", ()))


def fields(name, schema, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
        yield from fields(name, inner, definitions)
    for field, inner in schema.get("properties", {}).items():
        yield f"{name}.{field}{' required' * (field in schema.get('required', ()))}"
        yield from fields(f"{name}.{field}", inner, definitions)


def routes():
    for name, index in (("pairs", STORED / "pairs.index"), ("classes", None)):
        model = sba_infer.load(STORED / f"{name}.sba")
        client = TestClient(App(Deployment(model, ServiceOptions(index=index))))
        yield from (f"GET {p}" for p in ("/", "/docs") if client.get(p).status_code == 200)
        document = client.get("/openapi.json").json()
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                yield (route := f"{method.upper()} {path}")
                bodies = {"request": operation.get("requestBody"), **operation["responses"]}
                for part, body in bodies.items():
                    content = (body or {}).get("content", {}).get("application/json")
                    if content and part in ("request", "200", "400"):
                        definitions = document["components"]["schemas"]
                        yield from fields(f"{route} {part}", content["schema"], definitions)


@pytest.fixture(scope="module")
def today():
    return {*library(), *commands(), *routes()}


@pytest.fixture(scope="module")
def promised():
    return set((HERE / "interface.txt").read_text().splitlines())


def test_nothing_that_was_promised_is_gone_or_changed(today, promised):
    assert not promised - today, "\n".join(["Users rely on:", *sorted(promised - today)])


def test_nothing_becomes_public_by_accident(today, promised):
    advice = "Make these private, or promise them in interface.txt:"
    assert not today - promised, "\n".join([advice, *sorted(today - promised)])
