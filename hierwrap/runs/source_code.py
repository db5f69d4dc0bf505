"""Reads the source of a running function or module, without its comments, docstrings or layout.

``user_code`` hashes these texts, so a change to their form changes the identity of stored runs.
"""

import ast
import dis
import functools
import linecache
import site
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# The fields of a syntax tree's nodes that `normal_form` leaves out, such as type annotations.
_NOT_BEHAVIOUR = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
# The methods with which a list, a deque, a set or a dict changes itself.
_MUTATING_METHODS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse"),
}


class _File(NamedTuple):
    """A parsed source file, and the `_signature` of each function that it compiles to."""

    tree: ast.Module
    signatures: frozenset[tuple[object, ...]]


def find_definition(function: FunctionType) -> Definition | None:
    """Return a function's syntax tree, or ``None`` if the source that runs is unavailable.

    A function from ``exec`` has no source, and a file may have been edited since it was imported.
    """
    code = function.__code__
    file = _read(code.co_filename, function.__globals__)
    if file is None or _signature(code) not in file.signatures:
        return None
    found = [
        node
        for node in ast.walk(file.tree)
        if isinstance(node, Definition) and _defines(node, code)
    ]
    # The bodies of nested lambdas all hold the inner one's code, and the walk ends with that one.
    return found[-1] if found else None


def statements_that_set(name: str, namespace: dict[str, Any]) -> list[ast.stmt]:
    """Return the assignments at a module's top level that set or change one of its variables."""
    file = _read(str(namespace.get("__file__", "")), namespace)
    if file is None:
        return []
    statements = _simple_statements(file.tree.body)
    return [statement for statement in statements if name in _targets(statement)]


def normal_form(node: object) -> str:
    """Return a text that two syntax trees share if only their comments, docstrings or types differ.

    >>> normal_form(ast.parse("def f(x: int): 'Doc.'; return (x)")) == normal_form(
    ...     ast.parse("def f(x):  # comment\\n    return x")
    ... )
    True
    """
    if isinstance(node, list):
        items = [normal_form(item) for item in node if not _is_docstring(item)]
        return f"[{','.join(items)}]"
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return repr(node)
    # Python's versions differ in the empty fields that a node has.
    fields = [
        f"{name}={normal_form(value)}"
        for name, value in ast.iter_fields(node)
        if name not in _NOT_BEHAVIOUR and value not in (None, [])
    ]
    return f"{type(node).__name__}({','.join(fields)})"


def compiled_form(code: CodeType) -> str:
    """Return a text of a function's instructions, for one whose source is unavailable."""
    lines = []
    for instruction in dis.get_instructions(code):
        argument = instruction.argval
        if isinstance(argument, CodeType):
            argument = compiled_form(argument)
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        elif instruction.opcode in dis.hasjrel:  # a jump's distance depends on the layout
            argument = None
        if instruction.opname not in ("NOP", "EXTENDED_ARG"):
            lines.append(f"{instruction.opname} {argument!r}")
    return "\n".join(lines)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all the functions and classes within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def changed_objects(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield each variable or attribute that some code changes, such as ``x`` in ``x.append(1)``."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield from map(ast.Name, node.names)
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield _container(node)
        elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield node
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATING_METHODS:
            yield _container(node.value)


def _container(node: ast.expr) -> ast.expr:
    """Return the ``x`` of ``x[i][j]``."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return node


def _read(filename: str, namespace: dict[str, Any]) -> _File | None:
    """Return a module's file as it is now, or ``None`` if it is missing or cannot be parsed."""
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename, namespace))
    return _parse(source) if source else None


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> _File | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            tree = ast.parse(source)
            code = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    return _File(tree, frozenset(map(_signature, nested_code(code))))


def _signature(code: CodeType) -> tuple[object, ...]:
    """Return the parts of a function's code that compiling its source again must reproduce."""
    constants = [value for value in code.co_consts if isinstance(value, str | int | float | tuple)]
    return code.co_firstlineno, code.co_name, code.co_names, repr(constants), _operators(code)


def _operators(code: CodeType) -> tuple[tuple[str, str], ...]:
    """Return a function's operators, so that an edit from ``+`` to ``-`` changes its signature."""
    operators = []
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith("_OP"):
            operators.append((instruction.opname, instruction.argrepr))
    return tuple(operators)


def _defines(node: Definition, code: CodeType) -> bool:
    """Return whether a definition is the source of a code object."""
    if not isinstance(node, ast.Lambda):
        first_line = min(part.lineno for part in [node, *node.decorator_list])
        return node.name == code.co_name and first_line == code.co_firstlineno
    if code.co_name != "<lambda>" or code.co_firstlineno != node.lineno:
        return False

    # Several lambdas can share a line, so the columns of the instructions tell them apart.
    body_start = (node.body.lineno, node.body.col_offset)
    body_end = (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    for instruction in dis.get_instructions(code):
        position = instruction.positions
        # A return's position may span the whole lambda, and some instructions have no position.
        if instruction.opname == "RETURN_VALUE" or position is None or not position.end_col_offset:
            continue
        start = (position.lineno, position.col_offset)
        end = (position.end_lineno, position.end_col_offset)
        if start < body_start or end > body_end:
            return False
    return True


def _simple_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield a module's statements other than definitions, also from within ``if`` blocks."""
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _simple_statements(statement.body + statement.orelse)
        elif not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield statement


def _targets(statement: ast.stmt) -> set[str]:
    """Return the names of the variables that a statement assigns or changes."""
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    changed = {node.id for node in changed_objects(statement) if isinstance(node, ast.Name)}
    return assigned | changed


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@functools.cache
def is_library_file(file: str) -> bool:
    """Return whether a file belongs to Python or to an installed package, and not to the user."""
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    path = Path(file).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or any(path.is_relative_to(Path(folder).resolve()) for folder in folders)
