"""Lists what programs can rely on, one line for each: commands, options, routes, fields and metrics."""

import re

import click


def command_lines(command, name="wirewatch"):
    context = click.Context(command)
    yield name
    for parameter in command.params:
        for spelling in parameter.opts + parameter.secondary_opts:
            if spelling.startswith("-"):
                yield f"{name} {spelling}"
                yield from (f"{name} {spelling} {each}" for each in getattr(parameter.type, "choices", ()))
    for each in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_lines(command.get_command(context, each), f"{name} {each}")


def api_lines(description):
    """From an OpenAPI description. The names of its schemas and of path parameters are free to change."""

    def fields(schema, prefix=""):
        if "$ref" in schema:
            schema = description["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
            yield from fields(inner, prefix)
        for name, inner in schema.get("properties", {}).items():
            yield prefix + name
            yield from fields(inner, f"{prefix}{name}.")

    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {re.sub('{.*?}', '{}', path)}"
            yield route
            parameters = operation.get("parameters", ())
            yield from (f"{route} ?{each['name']}" for each in parameters if each["in"] == "query")
            bodies = [("takes", operation.get("requestBody", {}))]
            bodies += [(f"{code} gives", body) for code, body in operation["responses"].items() if code < "3"]
            for verb, body in bodies:
                for content in body.get("content", {}).values():
                    yield from (f"{route} {verb} {name}" for name in fields(content.get("schema", {})))


def metric_lines(text):
    return re.findall(r"(?m)^wirewatch_\S+", text)
