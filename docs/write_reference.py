"""Writes the reference pages from hierwrap's signatures and docstrings.

The pages are committed, so that they can be read in a checkout. Run this script after changing a
public signature or docstring. With ``--check`` it writes nothing, and fails if a page is stale.
"""

import argparse
import dataclasses
import enum
import functools
import inspect
import json
import pkgutil
import re
import sys
import typing
from dataclasses import dataclass, field
from pathlib import Path

import griffe

import hierwrap
from hierwrap.core.assembly import assemble
from hierwrap.core.settings import Settings
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.executors import EXECUTORS
from hierwrap.runs.config import Config

REFERENCE = Path(__file__).parent / "reference"
INDEX = REFERENCE / "generated.md"
FOLDER = REFERENCE / "generated"
NOTICE = "<!-- Written by docs/write_reference.py. Edit the docstrings, and run it again. -->"
LINE_LENGTH = 88

SHARED_HEADING = "Arguments of every wrapper"
SHARED_LINK = "[the arguments of every wrapper](wrappers.md#arguments-of-every-wrapper)"

# These entry points leave some of their arguments to the docstrings of others.
DESCRIBED_BY = {
    "passage": ["hierwrap.envs.vmas:navigation"],
    "smac": ["hierwrap.envs.starcraft:terrain"],
    "mosmac": ["hierwrap.envs.starcraft:terrain", "hierwrap.envs.starcraft:smac"],
}
USUAL_MEANINGS = {
    "env": "The environment, without subgoals.",
    "parts": "The other arguments of the subgoal wrapper.",
    "prompt": "The name of the view, which decides what the models read.",
    "device": "The torch device.",
    "env_id": "A registered id.",
    "gamma": "The discount factor.",
    "learning_rate": "The optimiser's learning rate.",
    "max_steps": "The episode's time limit, in steps.",
    "n_agents": "The number of agents in a world.",
    "num_envs": "The number of worlds in the batch.",
    "planner": "Who chooses the subgoals: a spec, a `str -> str` callable or a Planner.",
    "render_mode": "Gymnasium's render mode.",
    "replan_every": "The most steps that a subgoal lasts.",
    "seed": "The seed of the random draws.",
}
"""The text of an argument that means the same everywhere, where a docstring leaves it out."""


@dataclass(frozen=True)
class Entry:
    """One section of a page.

    Attributes:
        target: The function or class that the section describes.
        call: The name that the signature shows. An empty one leaves the signature out.
        note: A sentence that says where the name is imported from, or where the settings go.
    """

    heading: str
    target: typing.Any
    call: str = ""
    note: str = ""


@dataclass(frozen=True)
class Page:
    """One file of the reference."""

    name: str
    title: str
    introduction: str
    entries: list[Entry]


@dataclass
class Description:
    """A docstring, taken apart. The dicts map a name to its text, and all text is Markdown."""

    text: list[str] = field(default_factory=list)
    arguments: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    outcomes: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)


# What the pages hold


def list_pages() -> list[Page]:
    """Return every page, with its entries in reading order."""
    pages = [
        Page(
            "training",
            "Training and registration",
            "These functions train, evaluate and load runs, and add your code to hierwrap.",
            [
                *exports("train evaluate load check to_trl register register_text"),
                *exports("register_planner register_planner_learner register_executor"),
                *exports("Extra Finding", "hierwrap.envs.installation"),
            ],
        ),
        Page(
            "wrappers",
            "Wrappers",
            "[The API guide](../api.md) describes their observations, rewards and infos.",
            [
                *exports("SubgoalWrapper ParallelSubgoalWrapper BatchedSubgoalWrapper"),
                Entry(SHARED_HEADING, assemble),
                *exports("parallel_env batched_env planner_env as_team"),
                *exports("to_sb3 to_tianshou TianshouObservation to_torchrl"),
                *exports("Worlds", "hierwrap.wrappers.batched"),
            ],
        ),
        Page(
            "parts",
            "Parts and errors",
            "[Concepts](../../concepts.md) explains how the parts of a hierarchy fit together.",
            [
                *exports("Planner Translator Channel Reward", "hierwrap.core.parts"),
                *exports("Schedule OneHotChannel PolicyPlanner"),
                *exports("plane_options", "hierwrap.envs.spatial"),
                *exports("PlannerLearner PlannerSetup", "hierwrap.policies.planners.learner"),
                *exports("Decision", "hierwrap.core.decisions"),
                *exports("Rejection HierwrapError"),
            ],
        ),
        Page(
            "environments",
            "Environments",
            "An id's arguments go to `gym.make`, `parallel_env`, `batched_env` or `[env]`.",
            [
                *environment_ids(),
                *exports("Terrain read_map generate_map", "hierwrap.envs.starcraft"),
                *exports("SimulatorError", "hierwrap.envs.scienceworld"),
                *exports("run_protocol", "hierwrap.runs.scienceworld.evaluation"),
                *exports("build_dataset import_dataset", "hierwrap.runs.scienceworld.datasets"),
            ],
        ),
        Page(
            "models",
            "Language models",
            "In a planner spec, a model's arguments follow a `?`, as in `hf:MODEL?votes=3`.",
            [
                *exports("LocalLLM", "hierwrap.policies.llm"),
                *exports("ServerLLM", "hierwrap.policies.llm.server"),
                *exports("finetune Settings", "hierwrap.policies.llm.finetune"),
            ],
        ),
        Page(
            "executors",
            "Executor classes",
            "These are Tianshou algorithms and networks, for use in your training loop.",
            [
                *exports(
                    "QMIX VDN IndependentQ TeamQPolicy", "hierwrap.policies.executors.q_learning"
                ),
                *exports("AgentNetwork TianshouNetwork", "hierwrap.policies.executors.networks"),
            ],
        ),
        Page(
            "settings",
            "Settings",
            "These are the keys of [a config](../command-line.md#config), with their defaults.",
            config_tables(),
        ),
    ]
    listed = {entry.heading for page in pages for entry in page.entries}
    missing = sorted(set(hierwrap.__all__) - listed)
    if missing:
        sys.exit(f"Give {', '.join(missing)} a place in list_pages of {Path(__file__).name}.")
    return pages


def exports(names: str, module: str = "hierwrap") -> list[Entry]:
    """Return an entry for each of a module's names, which are separated by spaces."""
    entries = []
    for name in names.split():
        target = pkgutil.resolve_name(f"{module}:{name}")
        if module == "hierwrap":
            entries.append(Entry(name, target, call=f"hierwrap.{name}"))
        else:
            entries.append(Entry(name, target, call=name, note=f"Import it from `{module}`."))
    return entries


def environment_ids() -> list[Entry]:
    """Return an entry for the arguments of each built-in id."""
    return [Entry(env_id, entry.function) for env_id, entry in ENVIRONMENTS.items()]


def config_tables() -> list[Entry]:
    """Return an entry for a config's top level, and for every table within a config."""
    entries = [Entry("Config", Config), *nested_tables(Config, prefix="")]
    executors_by_settings: dict[type, list[str]] = {}
    for name, executor in EXECUTORS.items():
        executors_by_settings.setdefault(executor.settings_type, []).append(name)
    for settings, names in executors_by_settings.items():
        table = f"settings.{names[0]}"
        users = ", ".join(f"`{name}`" for name in names)
        entries.append(Entry(f"`[{table}]`", settings, note=f"These keys are read by {users}."))
        entries += nested_tables(settings, prefix=f"{table}.")
    return entries


def nested_tables(settings: type, prefix: str) -> list[Entry]:
    """Return an entry for each of the settings that is itself a table of settings."""
    entries = []
    for name, hint in typing.get_type_hints(settings).items():
        if is_settings(hint):
            entries.append(Entry(f"`[{prefix}{name}]`", hint))
    return entries


def is_settings(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, Settings)


# Reading docstrings


def describe(target: object) -> Description:
    """Take apart the Google-style docstring of a function or a class."""
    description = Description()
    docstring = griffe.Docstring(target.__doc__ or "")
    sections = docstring.parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )
    for section in sections:
        match section:
            case griffe.DocstringSectionText():
                add_text(description, section.value)
            case griffe.DocstringSectionAdmonition():
                add_text(description, section.value.description)
            case griffe.DocstringSectionExamples():
                add_text(description, "\n\n".join(text for _, text in section.value))
            case griffe.DocstringSectionParameters() | griffe.DocstringSectionOtherParameters():
                description.arguments.update(texts_by_name(section.value))
            case griffe.DocstringSectionAttributes():
                description.attributes.update(texts_by_name(section.value))
            case griffe.DocstringSectionReturns() | griffe.DocstringSectionYields():
                label = section.kind.value.capitalize()
                for item in section.value:
                    description.outcomes.append(f"**{label}:** {one_line(item.description)}")
            case griffe.DocstringSectionRaises():
                for item in section.value:
                    text = one_line(item.description)
                    description.outcomes.append(f"**Raises** `{item.annotation}`: {text}")
            case _:
                sys.exit(f"The docstring of {target} has an unknown section, {section.kind}.")
    return description


def add_text(description: Description, text: str) -> None:
    """Add the paragraphs of a text, each either as prose or as a doctest."""
    for paragraph in text.split("\n\n"):
        if paragraph.startswith(">>>"):
            description.examples.append(paragraph)
        elif paragraph.strip():
            description.text.append(paragraph.replace("``", "`"))


def texts_by_name(items: list[typing.Any]) -> dict[str, str]:
    """Return the text of each argument. One line may describe several, as ``low, high: ...``."""
    texts = {}
    for item in items:
        names = item.name
        if names.endswith(","):  # griffe has read the other names as a type
            names += str(item.annotation)
        for name in names.split(","):
            texts[name.strip(" *")] = one_line(item.description)
    return texts


def inherited_texts(target: typing.Any) -> dict[str, str]:
    """Return the text of each argument, from a function or from a class and its bases."""
    if not isinstance(target, type):
        return describe(target).arguments
    texts: dict[str, str] = {}
    for base in reversed(target.__mro__):
        if not base.__module__.startswith("hierwrap."):
            continue
        description = describe(base)
        if dataclasses.is_dataclass(base):
            texts.update(description.attributes)
            texts.update(attribute_docstrings(base))
        texts.update(description.arguments)
    return texts


def attribute_docstrings(cls: type) -> dict[str, str]:
    """Return the docstrings that stand below a class's fields, which only the source holds."""
    texts = {}
    for name, attribute in read_module(cls.__module__)[cls.__qualname__].attributes.items():
        if attribute.docstring is not None:
            texts[name] = one_line(attribute.docstring.value)
    return texts


@functools.cache
def read_module(name: str) -> griffe.Module:
    path = Path(inspect.getfile(sys.modules[name]))
    return griffe.visit(path.stem, filepath=path, code=path.read_text("utf-8"))


def one_line(text: str) -> str:
    return " ".join(text.replace("``", "`").split())


# Reading signatures


def read_parameters(target: typing.Any) -> tuple[list[inspect.Parameter], bool]:
    """Return a callable's parameters, and whether those of every wrapper were left out."""
    if not has_signature(target):
        return [], False
    parameters = list(inspect.signature(target).parameters.values())
    parameters = [parameter for parameter in parameters if parameter.name != "self"]
    shared = inspect.signature(assemble).parameters
    if target is assemble or shared["describe"] not in parameters:
        return parameters, False
    described = inherited_texts(target)
    kept = []
    for parameter in parameters:
        is_shared = parameter == shared.get(parameter.name)
        if not is_shared or parameter.kind != parameter.KEYWORD_ONLY or parameter.name in described:
            kept.append(parameter)
    return kept, True


def has_signature(target: object) -> bool:
    """Return whether a reader calls it. Errors are caught, and protocols are implemented."""
    if not isinstance(target, type):
        return True
    return not issubclass(target, Exception) and not is_protocol(target)


def is_protocol(target: object) -> bool:
    return isinstance(target, type) and typing.Protocol in target.__bases__


def is_interface(target: object) -> bool:
    """Return whether it is a class that a reader implements or subclasses."""
    return is_protocol(target) or inspect.isabstract(target)


def format_signature(call: str, parameters: list[inspect.Parameter], has_shared: bool) -> str:
    """Return a call with its defaults, on one line if it fits and else one argument a line."""
    pieces = []
    has_star = False
    for parameter in parameters:
        if parameter.kind == parameter.KEYWORD_ONLY and not has_star:
            pieces.append("*")
        has_star |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        piece = format_name(parameter)
        if parameter.default is not parameter.empty:
            piece += f"={format_value(parameter.default)}"
        pieces.append(piece)
    if has_shared:
        pieces.append("**arguments")
    line = f"{call}({', '.join(pieces)})"
    if len(line) <= LINE_LENGTH:
        return line
    lines = [f"    {piece}," for piece in pieces]
    return "\n".join([f"{call}(", *lines, ")"])


def format_name(parameter: inspect.Parameter) -> str:
    stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
    return stars.get(parameter.kind, "") + parameter.name


def format_value(value: object) -> str:
    """Return a default as Python source, in the same way under every version of Python."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, tuple) and len(value) != 1:
        return f"({', '.join(map(format_value, value))})"
    if value is None or isinstance(value, int | float | tuple | list | dict):
        return repr(value)
    if inspect.isfunction(value):
        return value.__name__
    if dataclasses.is_dataclass(value):
        return f"{type(value).__name__}()"
    return "..."


def format_setting(setting: dataclasses.Field) -> str:
    """Return a setting's default as TOML."""
    if setting.default_factory is not dataclasses.MISSING:
        return ""
    if setting.default is dataclasses.MISSING:
        return "required"
    return f"`{json.dumps(setting.default)}`"


def format_allowed(hint: typing.Any) -> str:
    """Return the values that a setting's annotation allows."""
    arguments = typing.get_args(hint)
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        limits = arguments[1].description
        # A limit this large only stops overflows, and says nothing to a reader.
        limits = limits.replace(f" to {10**12:,}", "").replace(f" and at most {10**12:,}", "")
        return f"{format_allowed(arguments[0])} {limits}"
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in arguments)
    if origin is dict or is_settings(hint):
        return "table"
    if origin is tuple:
        return "list"
    if arguments:
        return " or ".join(map(format_allowed, arguments))
    words = {bool: "boolean", int: "integer", float: "number", str: "text", type(None): "nothing"}
    return words.get(hint, "")


# Writing Markdown


def format_page(page: Page) -> str:
    blocks = [NOTICE, f"# {page.title}", page.introduction]
    for entry in page.entries:
        blocks += format_entry(entry)
    return "\n\n".join(block for block in blocks if block) + "\n"


def format_entry(entry: Entry, level: int = 2) -> list[str]:
    """Return the blocks of one section: heading, signature, text, tables, example and methods."""
    target = entry.target
    description = describe(target)
    blocks = [f"{'#' * level} {entry.heading}"]
    if is_settings(target):
        return [*blocks, *description.text, entry.note, settings_table(target)]

    parameters, has_shared = read_parameters(target)
    if entry.call and has_signature(target):
        blocks.append(fence("py", format_signature(entry.call, parameters, has_shared)))
    blocks += description.text
    blocks.append(entry.note)
    blocks.append(arguments_table(target, parameters))
    if has_shared:
        blocks.append(f"It also takes {SHARED_LINK}.")
    names = {parameter.name for parameter in parameters}
    attributes = description.attributes | documented_properties(target)
    rows = [[f"`{name}`", text] for name, text in attributes.items() if name not in names]
    blocks.append(table(["attribute", "meaning"], rows))
    blocks += description.outcomes
    if description.examples:
        blocks.append(fence("pycon", "\n".join(description.examples)))
    for method in documented_methods(entry):
        blocks += format_entry(method, level + 1)
    return blocks


def documented_methods(entry: Entry) -> list[Entry]:
    """Return the methods of an interface, which a reader has to implement."""
    if not is_interface(entry.target):
        return []
    methods = []
    for name, member in vars(entry.target).items():
        if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
            methods.append(Entry(f"{entry.heading}.{name}", member, call=name))
    return methods


def documented_properties(target: object) -> dict[str, str]:
    """Return the text of each property of an interface or a record."""
    if not (is_interface(target) or dataclasses.is_dataclass(target)):
        return {}
    texts = {}
    for name, member in vars(target).items():
        if isinstance(member, property) and member.__doc__ and not name.startswith("_"):
            texts[name] = one_line(member.__doc__)
    return texts


def arguments_table(target: object, parameters: list[inspect.Parameter]) -> str:
    texts = dict(USUAL_MEANINGS)
    for sibling in DESCRIBED_BY.get(getattr(target, "__name__", ""), ()):
        texts.update(inherited_texts(pkgutil.resolve_name(sibling)))
    texts.update(inherited_texts(target))
    rows = []
    for parameter in parameters:
        default = ""
        if parameter.default is not parameter.empty:
            default = f"`{format_value(parameter.default)}`"
        rows.append([f"`{format_name(parameter)}`", default, texts.get(parameter.name, "")])
    if not any(meaning for _, _, meaning in rows):  # the signature says all that the table would
        return ""
    return table(["argument", "default", "meaning"], rows)


def settings_table(settings: type) -> str:
    texts = USUAL_MEANINGS | inherited_texts(settings)
    hints = typing.get_type_hints(settings, include_extras=True)
    rows = []
    for setting in dataclasses.fields(settings):
        name = setting.name
        allowed = format_allowed(hints[name])
        rows.append([f"`{name}`", format_setting(setting), allowed, texts.get(name, "")])
    return table(["key", "default", "allowed", "meaning"], rows)


def format_index(pages: list[Page]) -> str:
    blocks = [
        NOTICE,
        "# Signatures and settings",
        "These pages are written from the docstrings, so Python's `help` shows the same text.",
    ]
    for page in pages:
        path = f"{FOLDER.name}/{page.name}.md"
        rows = []
        for entry in page.entries:
            paragraphs = describe(entry.target).text
            summary = one_line(paragraphs[0]) if paragraphs else entry.note
            rows.append([f"[{entry.heading}]({path}#{anchor(entry.heading)})", summary])
        blocks += [f"## [{page.title}]({path})", table(["name", "summary"], rows)]
    return "\n\n".join(blocks) + "\n"


def anchor(heading: str) -> str:
    """Return the anchor that both GitHub and MkDocs give a heading."""
    return re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-")


def table(headings: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = []
    for row in [headings, ["---"] * len(headings), *rows]:
        cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def fence(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is stale")
    is_check = parser.parse_args().check

    pages = list_pages()
    wanted = {FOLDER / f"{page.name}.md": format_page(page) for page in pages}
    wanted[INDEX] = format_index(pages)
    stored = {path: path.read_text("utf-8") for path in [*FOLDER.glob("*.md"), INDEX]}
    paths = sorted(wanted.keys() | stored.keys())
    stale = [path for path in paths if wanted.get(path) != stored.get(path)]

    if is_check and stale:
        names = ", ".join(path.name for path in stale)
        sys.exit(f"The reference is stale ({names}). Run: python docs/write_reference.py")
    FOLDER.mkdir(exist_ok=True)
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path], encoding="utf-8", newline="\n")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
