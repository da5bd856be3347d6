"""The OpenAPI document, and a page of it that needs nothing from elsewhere."""

from importlib.resources import files
from typing import Any

import jinja2
import msgspec

import penchant
from penchant.server.decoding import LISTS, MAPPINGS
from penchant.server.routes import ROUTES, Route
from penchant.server.schemas import Problem

_PROBLEMS = {
    "400": "A mistake in the request",
    "401": "No valid API key",
    "403": "Not allowed with this key, or from this origin",
    "413": "The body is too large",
    "503": "The store is out of reach",
}


def document() -> dict[str, Any]:
    kinds = [Problem, *(kind for route in ROUTES for kind in (route.request, route.answer))]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"application/json": {"schema": schema}} for kind, schema in zip(kinds, schemas, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        answers = {"200": {"description": "Done", "content": content[route.answer]}}
        answers |= {
            code: {"description": text, "content": content[Problem]} for code, text in _PROBLEMS.items()
        }
        given = (
            {"requestBody": {"required": True, "content": content[route.request]}}
            if route.method == "POST"
            else {"parameters": _parameters(components[route.request.__name__])}
        )
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": _name(route),
            "summary": route.summary,
            "responses": answers,
            **given,
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Penchant", "version": penchant.__version__},
        "paths": paths,
        "security": [{}, {"key": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _name(route: Route) -> str:
    return f"{route.method.lower()}_{route.path.rpartition('/')[2]}"


def _parameters(request: dict[str, Any]) -> list[dict[str, Any]]:
    parameters = []
    for name, schema in request["properties"].items():
        about = schema.get("description", "") + " Each entry is NAME:VALUE." * (name in MAPPINGS)
        if name in (*LISTS, *MAPPINGS):
            schema = {"type": "array", "items": {"type": "string"}}
        required = name in request.get("required", ())
        parameters.append(
            {"name": name, "in": "query", "required": required, "description": about, "schema": schema}
        )
    return parameters


def _in_words(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(
            dict.fromkeys(_in_words(one) for one in schema["anyOf"] if one.get("type") != "null")
        )
    if "enum" in schema:
        return ", ".join(schema["enum"])
    if isinstance(schema.get("items"), dict):
        most = f"up to {schema['maxItems']:,} " if "maxItems" in schema else ""
        return f"list of {most}({_in_words(schema['items'])})"
    is_small = "minimum" in schema and schema.get("maximum", 1e9) < 1e9
    return schema.get("type", "any") + (f", {schema['minimum']} to {schema['maximum']}" if is_small else "")


def page(spec: dict[str, Any]) -> str:
    template = (files(__package__) / "static" / "docs.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True)
    environment.filters["in_words"] = _in_words
    requests = {_name(route): route.request.__name__ for route in ROUTES}
    return environment.from_string(template).render(spec=spec, requests=requests)
