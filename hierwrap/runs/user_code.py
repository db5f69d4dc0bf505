"""Fingerprints a user's code: a function or class, and all the user's code that it refers to.

A run stores these digests in its identity. So a resume or a report can tell that a function such as
``progress`` was edited, and refuses to mix two experiments.
"""

import ast
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from hierwrap.runs import source_code

# Values are described down to this depth, which also ends a list that contains itself.
_MAX_DEPTH = 20
# The attributes that define a Gymnasium space. Each kind of space has only some of them.
_SPACE_PARTS = ("n", "nvec", "start", "low", "high", "max_length", "spaces")


def code_digests(
    objects: Mapping[str, object], with_values: bool = True, packages: Iterable[str] = ()
) -> dict[str, str]:
    """Return a digest for each object that holds any code of the user's, under the same name.

    A digest covers the object's functions and classes, and the helpers and constants that they
    name, in any module that is not an installed library's. It does not change with comments,
    docstrings, annotations, layout, a module's name or path, or code that the object never names.

    Args:
        objects: The functions, classes or instances to fingerprint, by name.
        with_values: Whether the values that an object was made with count too, such as a closure's
            or a ``functools.partial``'s. Leave them out where they may be drawn at random.
        packages: Installed packages whose code counts as the user's all the same.

    >>> code_digests({"a library's": np.mean})
    {}
    """
    digests = {}
    for name, thing in objects.items():
        reader = _CodeReader(with_values, set(packages))
        reader.add_value(name="", value=thing)
        if reader.has_code:
            digests[name] = reader.digest()
    return digests


class _Value(NamedTuple):
    """A value that some code reads, under the name of its variable or attribute."""

    name: str
    is_attribute: bool
    text: str


class _CodeReader:
    """Follows all that an object refers to, and collects a text for each piece of it.

    A variable that the code itself changes, such as a counter or a cache, is state. Its value is
    left out.
    """

    def __init__(self, with_values: bool, packages: set[str]) -> None:
        self.has_code = False
        self._with_values = with_values
        self._packages = packages - {"hierwrap"}
        self._texts: set[str] = set()  # of functions, and of statements that set globals
        self._values: set[_Value] = set()
        self._state: set[tuple[str, bool]] = set()  # a _Value's name and is_attribute
        self._seen: dict[int, object] = {}  # holds each object, so that its id is not reused
        self._seen_globals: set[tuple[int, str]] = set()

    def digest(self) -> str:
        """Return a hash of all that has been read, whatever the order."""
        constants = [
            f"{value.name} = {value.text}"
            for value in self._values
            if (value.name, value.is_attribute) not in self._state
        ]
        text = "\n".join([*sorted(self._texts), *sorted(constants)])
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]

    def add_value(self, name: str, value: object, is_attribute: bool = False) -> None:
        """Read a value and the code that it holds."""
        text = self._describe(value, _MAX_DEPTH)
        if self._with_values or callable(value):
            self._values.add(_Value(name, is_attribute, text))

    def _describe(self, value: Any, depth: int) -> str:
        """Return a text for a value that is the same in every process, and read the value's code.

        ``depth`` is the number of levels of nesting that may still be followed.
        """
        if depth == 0:
            return "..."
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, enum.Enum):
            return value.name + self._describe(value.value, depth - 1)
        if value is None or isinstance(value, str | bytes | int | float | range):
            return repr(value)
        if isinstance(value, gym.Space):  # its repr differs between Gymnasium's versions
            fields = [getattr(value, name, None) for name in _SPACE_PARTS]
            return self._describe(fields, depth - 1)
        if isinstance(value, PurePath):
            return value.name
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, dict):
            return self._describe(list(value.items()), depth - 1)
        if isinstance(value, list | tuple | set | frozenset):
            parts = [self._describe(part, depth - 1) for part in value]
            return repr(sorted(parts) if isinstance(value, set | frozenset) else parts)
        if isinstance(value, functools.partial):
            self._add_arguments(dict(enumerate(value.args)))
            self._add_arguments(value.keywords)
            return self._describe(value.func, depth - 1)
        if isinstance(value, MethodType):
            return self._describe((value.__func__, value.__self__), depth - 1)
        if isinstance(value, property):
            return self._describe((value.fget, value.fset), depth - 1)
        if isinstance(value, functools.cached_property):
            return self._describe(value.func, depth - 1)
        self._read(value)
        if isinstance(value, FunctionType) and self._is_users(value):
            return hashlib.sha256(_function_text(value).encode()).hexdigest()
        # hierwrap's names may change between releases, and a stored digest must not.
        is_named = isinstance(value, type) or inspect.isroutine(value)
        return getattr(value, "__name__", "") if is_named and not _is_hierwraps(value) else ""

    def _read(self, thing: object) -> None:
        """Read a function, a class or an instance once, and any function that it decorates."""
        if id(thing) in self._seen or isinstance(thing, ModuleType):
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, FunctionType):
            self._read_function(thing)
        elif isinstance(thing, type):
            self._read_class(thing)
        else:
            self._read_instance(thing)
        wrapped = inspect.getattr_static(thing, "__wrapped__", None)
        if isinstance(thing, staticmethod | classmethod):
            wrapped = thing.__func__
        if callable(wrapped):
            self.add_value("wrapped", wrapped)

    def _read_function(self, function: FunctionType) -> None:
        """Read a function's closure and, if it is the user's, its source, defaults and globals."""
        code = function.__code__
        is_users = self._is_users(function)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            contents = _cell_contents(cell)
            if is_users:
                self.add_value(name, contents)
            elif callable(contents):  # a library's decorator may hold the user's function
                self._describe(contents, _MAX_DEPTH)
        if not is_users:
            return
        self.has_code = True
        self._texts.add(_function_text(function))
        self._add_arguments(dict(enumerate(function.__defaults__ or ())), of=code.co_name)
        self._add_arguments(function.__kwdefaults__ or {}, of=code.co_name)
        self._note_state(function)
        self._read_names_used_by(function)

    def _read_names_used_by(self, function: FunctionType) -> None:
        """Read the globals that a function loads, and the modules that it imports."""
        codes = list(source_code.nested_code(function.__code__))
        # co_names holds every global and every attribute that a piece of code mentions.
        attributes = {name for code in codes for name in code.co_names}
        for code in codes:
            for instruction in dis.get_instructions(code):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    self._read_global(instruction.argval, function.__globals__, attributes)
                elif instruction.opname == "IMPORT_NAME":
                    package = function.__globals__.get("__package__")
                    # The import may be absolute, or relative to the function's package.
                    for name in (instruction.argval, f"{package}.{instruction.argval}"):
                        self._read_module(self._import_if_users(name), attributes)

    def _import_if_users(self, name: str) -> ModuleType | None:
        """Return a module, importing it if it is the user's.

        A function may import a module in its body. Its digest must be the same whether or not it
        has run yet.
        """
        if name in sys.modules:
            return sys.modules[name]
        package = name.partition(".")[0]
        try:
            spec = importlib.util.find_spec(package)
            if spec is None or not spec.has_location:
                return None
            if package in self._packages or not source_code.is_library_file(str(spec.origin)):
                return importlib.import_module(name)
        except (ImportError, ValueError):
            pass  # the function would fail in the same way, or handles that itself
        return None

    def _add_arguments(self, arguments: Mapping[Any, object], of: str = "") -> None:
        """Read a partial's arguments. If ``of`` names a function, they are its defaults instead."""
        are_defaults = bool(of)
        for key, value in arguments.items():
            if are_defaults and isinstance(value, dict | list | set):
                # Such a default is often a cache, so only the code within it counts.
                self._describe(value, _MAX_DEPTH)
            else:
                self.add_value(f"{of}({key})", value)

    def _note_state(self, function: FunctionType) -> None:
        """Note the variables and attributes that a function changes, outside a constructor."""
        definition = source_code.find_definition(function)
        if definition is None:
            for instruction in dis.get_instructions(function):
                if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                    self._state.add((instruction.argval, False))
            return
        is_constructor = "init__" in function.__name__  # __init__ or __post_init__
        for target in source_code.changed_objects(definition):
            if isinstance(target, ast.Name):
                self._state.add((target.id, False))
            elif isinstance(target, ast.Attribute) and not is_constructor:
                self._state.add((target.attr, True))

    def _read_global(self, name: str, namespace: dict[str, Any], attributes: set[str]) -> None:
        """Read a global, and the statements that set it.

        Args:
            attributes: The names that the code mentions. Of a module, only these are read.
        """
        if name not in namespace or name.startswith("__"):
            return
        value = namespace[name]
        if isinstance(value, ModuleType):
            self._read_module(value, attributes)
            return
        if (id(namespace), name) in self._seen_globals:
            return
        self._seen_globals.add((id(namespace), name))
        text = self._describe(value, _MAX_DEPTH)
        statements = source_code.statements_that_set(name, namespace)
        # What a statement computes, such as the time or an environment variable, may differ from
        # process to process. So the statement counts, and its value only if it is written out.
        if all(map(_assigns_a_literal, statements)):
            self._values.add(_Value(name, is_attribute=False, text=text))
        for statement in statements:
            self._texts.add(source_code.normal_form(statement))
            nodes = list(ast.walk(statement))
            named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            for node in nodes:
                if isinstance(node, ast.Name):
                    self._read_global(node.id, namespace, attributes | named)

    def _read_module(self, module: ModuleType | None, attributes: set[str]) -> None:
        """Read those of a module's names that the code in question mentions."""
        if module is None or not self._is_users(module):
            return
        for name in sorted(attributes & vars(module).keys()):
            # A submodule is read without its name, so that circular imports cannot recur for ever.
            is_module = isinstance(vars(module)[name], ModuleType)
            self._read_global(name, vars(module), attributes - {name} if is_module else attributes)

    def _read_class(self, kind: type) -> None:
        """Read the methods and attributes of a class and its bases, if they are the user's."""
        for base in filter(self._is_users, kind.__mro__):
            self.has_code = True
            for name, member in vars(base).items():
                is_set_by_python = name.startswith("__") or name == "_abc_impl"
                if isinstance(member, FunctionType) or not is_set_by_python:
                    text = self._describe(member, _MAX_DEPTH)
                    self._values.add(_Value(name, is_attribute=True, text=text))

    def _read_instance(self, instance: object) -> None:
        """Read an object's class, and the attributes that keep its constructor's arguments."""
        if not self._is_users(type(instance)):
            return
        self._read(type(instance))
        constructor = getattr(type(instance).__init__, "__code__", None)
        parameters = constructor.co_varnames if constructor else ()
        for name, value in getattr(instance, "__dict__", {}).items():
            if name in parameters or name.lstrip("_") in parameters:
                self.add_value(name, value, is_attribute=True)

    def _is_users(self, thing: object) -> bool:
        """Return whether a function, class or module is the user's, and not a library's."""
        if _is_hierwraps(thing):
            return False
        module = _module_name(thing)
        package = module.partition(".")[0]
        if package in self._packages:
            return True
        if isinstance(thing, FunctionType):
            if thing.__code__.co_filename == "<string>" and thing.__name__.startswith("__"):
                return False  # Python wrote it, for a dataclass
            file = thing.__globals__.get("__file__")
        else:
            file = _file_of(module) or _file_of(package)
        if file is None:  # it is built in, or from a notebook
            return package not in sys.stdlib_module_names
        return not source_code.is_library_file(file)


def _function_text(function: FunctionType) -> str:
    """Return a function's normalised source, or its instructions if the source is unavailable."""
    definition = source_code.find_definition(function)
    if definition is None:
        return source_code.compiled_form(function.__code__)
    return source_code.normal_form(definition)


def _module_name(thing: object) -> str:
    if isinstance(thing, FunctionType):  # functools.wraps gives a wrapper another's __module__
        return str(thing.__globals__.get("__name__"))
    if isinstance(thing, ModuleType):
        return thing.__name__
    return str(getattr(thing, "__module__", ""))


def _file_of(module_name: str) -> str | None:
    return getattr(sys.modules.get(module_name), "__file__", None) or None


def _is_hierwraps(thing: object) -> bool:
    return _module_name(thing).partition(".")[0] == "hierwrap"


def _cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has not been set yet
        return None


def _assigns_a_literal(statement: ast.stmt) -> bool:
    """Return whether a statement assigns a written-out value, as in ``SIZES = [1, 2 * 3]``."""
    computed = ast.Call | ast.Name | ast.Attribute | ast.Subscript
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return False
    return not any(isinstance(node, computed) for node in ast.walk(statement.value))
