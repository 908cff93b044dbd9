"""Reads a Rust crate's module tree, and works out which module uses which.

It resolves names as the compiler does, but knows no types and expands no macros. So it sees a path
inside a macro's arguments, and does not see a method call on a value whose type is never named.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

RustPath = tuple[str, ...]

PARSER = Parser(Language(tree_sitter_rust.language()))
ITEMS = {
    *("const_item", "enum_item", "function_item", "macro_definition", "static_item"),
    *("struct_item", "trait_item", "type_item", "union_item"),
}
SCOPED = {"scoped_identifier", "scoped_type_identifier"}
SEGMENTS = {"crate", "identifier", "self", "super", "type_identifier"}
COMMENTS = {"block_comment", "line_comment"}
TEST_ONLY = re.compile(r"#!?\[cfg\((test|all\((.*,)?test(,.*)?\))\)\]")
PATH_ATTRIBUTE = re.compile(r'#\[path="(.*)"\]')
INCLUDE = re.compile(r'include!\("(.*)"\)')
# As in #[serde(with = "crate::hex")].
QUOTED_PATH = re.compile(r'="((?:crate|super)(?:::\w+)+)"')


class SourceError(Exception):
    """A module's file is missing."""


@dataclass(frozen=True)
class Mention:
    """A path in the source. Only in a `use` can its last segment be a module."""

    path: RustPath
    file: Path
    line: int
    in_use: bool = False


@dataclass(eq=False)
class Module:
    name: str
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    aliases: dict[str, list[RustPath]] = field(default_factory=lambda: defaultdict(list))
    globs: list[RustPath] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)

    def lineage(self) -> list["Module"]:
        """From the crate's root down to this module."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    def __str__(self) -> str:
        return "::".join(module.name for module in self.lineage()[1:])


@dataclass(frozen=True)
class Import:
    user: Module
    used: Module
    mention: Mention


@dataclass(frozen=True)
class Definition:
    """What a name stands for: `module` itself, or an item that is written in it."""

    module: Module
    is_item: bool


@dataclass(frozen=True)
class Place:
    """Where the reader stands: `folder` holds the files of the module's children."""

    module: Module
    file: Path
    folder: Path
    inline: bool = False


Lookups = frozenset[tuple[Module, str]]


class ModuleTree:
    """The modules under one crate root. Code under `#[cfg(test)]` is left out unless asked for."""

    def __init__(self, root_file: Path, *, with_tests: bool = False) -> None:
        self.root = Module("crate", None)
        self.sources: list[Path] = []
        self._with_tests = with_tests
        self.modules = [self.root]
        self._macros: dict[str, list[Module]] = defaultdict(list)
        self._read_file(Place(self.root, root_file, root_file.parent))

    def imports(self) -> Iterator[Import]:
        """For each path, the modules that it passes through and the one that defines its end."""
        for module in self.modules:
            for mention in module.mentions:
                for used in self._modules_along(module, mention):
                    yield Import(module, used, mention)

    def _modules_along(self, module: Module, mention: Mention) -> Iterator[Module]:
        for length, name in enumerate(mention.path, start=1):
            # A module and a function may share a name. Only a module or a type has a `::` after it.
            is_end = length == len(mention.path)
            may_be_item, may_be_module = is_end or name[0].isupper(), mention.in_use or not is_end
            for found in self._resolve(module, mention.path[:length], frozenset()):
                if may_be_item if found.is_item else may_be_module:
                    yield found.module
        # `#[macro_use]` and `#[macro_export]` bring a macro into scope with no `use`.
        homes = self._macros.get(mention.path[-1], [])
        if len(homes) == 1 and mention.path[:-1] in ((), ("crate",)):
            yield homes[0]

    def _resolve(self, module: Module, path: RustPath, pending: Lookups) -> list[Definition]:
        found = [Definition(module, is_item=False)]
        for name in path:
            # What follows a type, such as a variant or a method, is written where the type is.
            scopes = [step.module for step in found if not step.is_item]
            if not scopes:
                break
            found = [each for scope in scopes for each in self._look_up(scope, name, pending)]
        return found

    def _look_up(self, module: Module, name: str, pending: Lookups) -> list[Definition]:
        name = name.removesuffix("!")
        if name in ("crate", "self", "super"):
            named = {"crate": self.root, "self": module, "super": module.parent}[name]
            return [Definition(named, is_item=False)] if named else []
        found = []
        if name in module.children:
            found.append(Definition(module.children[name], is_item=False))
        if name in module.items:
            found.append(Definition(module, is_item=True))
        # Globs may lead back to where the search began.
        if (module, name) in pending:
            return found
        pending |= {(module, name)}
        for path in module.aliases.get(name, []):
            found += self._resolve(module, path, pending)
        if found or name in module.aliases:
            return found
        for glob in module.globs:
            for source in self._resolve(module, glob, pending):
                if not source.is_item:
                    found += self._look_up(source.module, name, pending)
        return found

    def _read_file(self, place: Place) -> None:
        if not place.file.is_file():
            raise SourceError(f"{place.file} is missing")
        self.sources.append(place.file.resolve())
        self._read_children(PARSER.parse(place.file.read_bytes()).root_node, place, set())

    def _read_children(self, parent: Node, place: Place, variables: set[str]) -> None:
        attributes: list[str] = []
        for node in parent.named_children:
            if node.type == "inner_attribute_item" and self._leaves_out([compact(node)]):
                return
            if node.type == "attribute_item":
                attributes.append(compact(node))
            elif node.type not in COMMENTS:
                if not self._leaves_out(attributes):
                    for quoted in QUOTED_PATH.findall("".join(attributes)):
                        note(place, node, tuple(quoted.split("::")), in_use=True)
                    self._read(node, place, variables, attributes)
                attributes = []

    def _leaves_out(self, attributes: list[str]) -> bool:
        return not self._with_tests and any(map(TEST_ONLY.fullmatch, attributes))

    def _read(self, node: Node, place: Place, variables: set[str], attributes: list[str]) -> None:
        if node.type == "mod_item":
            self._read_module(node, place, attributes)
        elif node.type == "use_declaration":
            read_use(node, place)
        elif node.type == "macro_invocation":
            self._read_macro_call(node, place, variables)
        elif node.type in ("token_tree", "token_repetition"):
            read_tokens(node, place, variables)
        elif node.type in SCOPED and (path := segments(node)):
            note(place, node, path)
        elif node.type in SCOPED:
            # As in `<T as Trait>::name`, where the last name means nothing by itself.
            for qualifier in node.named_children[:-1]:
                self._read(qualifier, place, variables, [])
        elif node.type in ("identifier", "type_identifier"):
            if text(node) not in variables and not is_declared_here(node):
                note(place, node, (text(node),))
        else:
            if node.type in ITEMS:
                self._define(node, place)
                variables = variables | set(bindings(node))
            self._read_children(node, place, variables)

    def _define(self, node: Node, place: Place) -> None:
        name = text(node.child_by_field_name("name"))
        if is_at_module_level(node):
            place.module.items.add(name)
        if node.type == "macro_definition":
            self._macros[f"{name}!"].append(place.module)

    def _read_macro_call(self, node: Node, place: Place, variables: set[str]) -> None:
        if included := INCLUDE.fullmatch(compact(node)):
            self._read_file(Place(place.module, place.file.parent / included[1], place.folder))
        elif path := segments(node.child_by_field_name("macro")):
            note(place, node, (*path[:-1], f"{path[-1]}!"))
        read_tokens(node.named_children[-1], place, variables)

    def _read_module(self, node: Node, place: Place, attributes: list[str]) -> None:
        name = text(node.child_by_field_name("name")).removeprefix("r#")
        # Two `#[cfg]`s may each declare the module.
        if name not in place.module.children:
            place.module.children[name] = Module(name, place.module)
            self.modules.append(place.module.children[name])
        module, folder = place.module.children[name], place.folder / name
        named = next(filter(None, map(PATH_ATTRIBUTE.fullmatch, attributes)), None)
        base = place.folder if place.inline else place.file.parent
        if body := node.child_by_field_name("body"):
            folder = base / named[1] if named else folder
            self._read_children(body, Place(module, place.file, folder, inline=True), set())
        elif named:
            self._read_file(Place(module, base / named[1], (base / named[1]).parent))
        elif (folder / "mod.rs").exists():
            self._read_file(Place(module, folder / "mod.rs", folder))
        else:
            self._read_file(Place(module, folder.with_suffix(".rs"), folder))


def note(place: Place, node: Node, path: RustPath, *, in_use: bool = False) -> None:
    line = node.start_point[0] + 1
    place.module.mentions.append(Mention(path, place.file, line, in_use))


def read_use(declaration: Node, place: Place) -> None:
    for leaf, path, name in use_leaves(declaration.child_by_field_name("argument"), ()):
        if not path:
            continue
        note(place, leaf, path, in_use=True)
        if name == "*":
            place.module.globs.append(path)
        elif is_at_module_level(declaration):
            place.module.aliases[name].append(path)


def use_leaves(node: Node | None, prefix: RustPath) -> Iterator[tuple[Node, RustPath, str]]:
    """Each path of a `use` tree, with the name that it binds, or `*`."""
    if node is None or node.type in COMMENTS:
        return
    stem = prefix + segments(node.child_by_field_name("path"))
    if node.type == "use_list":
        for branch in node.named_children:
            yield from use_leaves(branch, prefix)
    elif node.type == "scoped_use_list":
        yield from use_leaves(node.child_by_field_name("list"), stem)
    elif node.type == "use_as_clause":
        yield node, stem, text(node.child_by_field_name("alias"))
    elif node.type == "use_wildcard":
        yield node, prefix + segments(next(iter(node.named_children), None)), "*"
    elif path := prefix if node.type == "self" else prefix + segments(node):
        yield node, path, path[-1]


def read_tokens(tree: Node, place: Place, variables: set[str]) -> None:
    """Finds the paths among a macro's tokens, which the parser leaves in a flat row."""
    tokens = tree.children
    words = ["crate" if text(token) == "$crate" else text(token) for token in tokens]
    for start, token in enumerate(tokens):
        if token.type in ("token_tree", "token_repetition"):
            read_tokens(token, place, variables)
        elif token.type in SEGMENTS or words[start] == "crate":
            if start > 0 and words[start - 1] in ("::", "."):
                continue
            end = start + 1
            while words[end : end + 1] == ["::"] and end + 1 < len(words):
                end += 2
            path, following = tuple(words[start:end:2]), words[end : end + 1]
            if following == ["!"]:
                note(place, token, (*path[:-1], f"{path[-1]}!"))
            elif len(path) > 1 or (path[0] not in variables and following != [":"]):
                note(place, token, path)


def segments(node: Node | None) -> RustPath:
    """The names of a plain path, or none if it is anything else."""
    if node is not None and node.type in SEGMENTS:
        return (text(node),)
    if node is not None and node.type in SCOPED:
        stem = segments(node.child_by_field_name("path"))
        return (*stem, text(node.child_by_field_name("name"))) if stem else ()
    return ()


def bindings(node: Node, *, in_pattern: bool = False) -> Iterator[str]:
    """The variables and type parameters anywhere in an item, which hide imports of their names."""
    if node.type == "type_parameter":
        yield text(node.child_by_field_name("name"))
    if in_pattern and node.type in ("identifier", "shorthand_field_identifier"):
        # A capital marks a constant or a variant.
        if not text(node)[0].isupper():
            yield text(node)
    for index, child in enumerate(node.children):
        opens = node.field_name_for_child(index) == "pattern" or node.type == "closure_parameters"
        is_guard = node.field_name_for_child(index) == "condition"
        yield from bindings(child, in_pattern=(in_pattern or opens) and not is_guard)


def is_declared_here(name: Node) -> bool:
    """Whether this is the name of a method, a variant or the like, and not a use of one."""
    parent = name.parent
    if parent is None or parent.type == "struct_expression":
        return False
    return parent.child_by_field_name("name") == name


def is_at_module_level(node: Node) -> bool:
    holder = node.parent and node.parent.parent
    return holder is None or holder.type == "mod_item"


def text(node: Node | None) -> str:
    return node.text.decode() if node is not None and node.text else ""


def compact(node: Node) -> str:
    return "".join(text(node).split())
