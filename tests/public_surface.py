"""The public names and signatures. ``python tests/public_surface.py`` rewrites the listing."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

LISTING = Path(__file__).with_suffix(".txt")
MODULES = ("hedgerow", "hedgerow.interfaces", "hedgerow.testing", "hedgerow_mpi")
COMMAND = "$ hedgerow"


def signature(function):
    """Without annotations, whose spelling depends on the releases of Python and NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("hedgerow")


def class_lines(name, kind):
    bases = [base.__name__ for base in kind.__bases__ if base.__module__ == "builtins"]
    yield f"{name}: class" + "".join(f", {base}" for base in bases if base != "object")
    own = {member for base in filter(is_ours, kind.__mro__) for member in vars(base)}
    # scikit-learn adds these to each estimator, as its release sees fit.
    own = {member for member in own if not member.endswith("_request")}
    for member in sorted(own):
        value = inspect.getattr_static(kind, member)
        if member == "__init__" and is_ours(value) and not dataclasses.is_dataclass(kind):
            # One parameter to a line, so that a change to one is easy to see.
            for parameter in list(inspect.signature(value).parameters.values())[1:]:
                keyword = "*, " * (parameter.kind is parameter.KEYWORD_ONLY)
                yield f"{name}({keyword}{parameter.replace(annotation=parameter.empty)})"
        elif member.startswith("test_") or (member.startswith("_") and member != "__call__"):
            continue
        elif inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
            abstract = ", abstract" * (member in getattr(kind, "__abstractmethods__", ()))
            yield f"{name}.{member}{signature(getattr(kind, member))}{abstract}"
        else:
            yield f"{name}.{member}"
    if dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        yield f"{name}{signature(kind)}"


def module_lines(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.isclass(value) and is_ours(value):
            yield from class_lines(path, value)
        else:
            yield path + (signature(value) if inspect.isfunction(value) else "")


def command_lines():
    from hedgerow_io.cli.commands import cli

    for name, command in sorted(cli.commands.items()):
        yield f"{COMMAND} {name}"
        for parameter in command.params:
            choices = "|".join(getattr(parameter.type, "choices", ()))
            traits = {"required": parameter.required, "repeatable": parameter.multiple}
            traits["flag"] = getattr(parameter, "is_flag", False)
            default = f"default={parameter.default}" * isinstance(parameter.default, str)
            words = [*parameter.opts, choices, default, *filter(traits.get, traits)]
            yield " ".join([COMMAND, name, *filter(None, words)])


def lines_of(part):
    return list(command_lines() if part == COMMAND else module_lines(import_module(part)))


def listed(part):
    sections = LISTING.read_text().split("\n\n")
    return sections[[*MODULES, COMMAND].index(part)].splitlines()


if __name__ == "__main__":
    LISTING.write_text("\n\n".join("\n".join(lines_of(p)) for p in [*MODULES, COMMAND]) + "\n")
