"""Reads a tree of headers with libclang, and states what a program may rely on, as sentences.

One sentence holds one fact, so an addition to the headers leaves every older sentence true. The
sentences depend on the version of libclang, so compare only those that one process has made.
"""

import ctypes
import subprocess
from collections import defaultdict
from pathlib import Path

from clang import cindex
from clang.cindex import AccessSpecifier, CursorKind, TypeKind

CLASSES = (CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)
FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR,
             CursorKind.DESTRUCTOR, CursorKind.CONVERSION_FUNCTION, CursorKind.FUNCTION_TEMPLATE)
EXTERN_C = (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL)  # The second is older Clang's.
ALIASES = (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL)
PARAMETERS = (CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
              CursorKind.TEMPLATE_TEMPLATE_PARAMETER)
# What a class can lose with no declaration changing, as by a new member that cannot be copied.
TRAITS = ("aggregate", "default_constructible", "copy_constructible", "move_constructible",
          "copy_assignable", "move_assignable")


def bind(name, result, *arguments):
    """A function of libclang that its Python module leaves out."""
    function = getattr(ctypes.CDLL(cindex.conf.get_filename()), name)
    function.restype, function.argtypes = result, arguments
    return function


POINTER, INT = ctypes.c_void_p, ctypes.c_int
evaluate = bind("clang_Cursor_Evaluate", POINTER, cindex.Cursor)
kind_of_result = bind("clang_EvalResult_getKind", INT, POINTER)
RESULT_READERS = {1: bind("clang_EvalResult_getAsLongLong", ctypes.c_longlong, POINTER),
                  2: bind("clang_EvalResult_getAsDouble", ctypes.c_double, POINTER)}
is_inlined = bind("clang_Cursor_isFunctionInlined", INT, cindex.Cursor)
policy_of = bind("clang_getCursorPrintingPolicy", POINTER, cindex.Cursor)
set_policy = bind("clang_PrintingPolicy_setProperty", None, POINTER, INT, INT)
pretty_print = bind("clang_getCursorPrettyPrinted", cindex._CXString, cindex.Cursor, POINTER)
NO_INITIALIZERS, NO_BODIES, NO_ATTRIBUTES = 6, 17, 18  # Of CXPrintingPolicyProperty.


def printed(cursor, *leaving_out):
    """A declaration as Clang writes it: macros expanded, and the author's spacing gone."""
    policy = policy_of(cursor)
    for each in (NO_BODIES, NO_ATTRIBUTES, *leaving_out):
        set_policy(policy, each, True)
    text = pretty_print(cursor, policy)
    return " ".join(cindex.conf.lib.clang_getCString(text).split())


def initial_value(cursor):
    """Of a constant, a member or a parameter: a number if Clang can work it out, or else text."""
    whole, declarator = printed(cursor), printed(cursor, NO_INITIALIZERS)
    if whole == declarator:
        return None
    result = evaluate(cursor)
    if result and kind_of_result(result) in RESULT_READERS:
        return str(RESULT_READERS[kind_of_result(result)](result))
    return whole.removeprefix(declarator).removeprefix(" =").strip()


def type_name(of):
    name = of.get_canonical().spelling
    return "an internal type" if "wick::" in name and "::internal::" in name else name


def is_public(header):
    return "internal" not in Path(header).parts


class Headers:
    """The headers under one folder, read together."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.names = sorted(str(each.relative_to(folder)) for each in self.folder.rglob("*.h"))
        self.facts = defaultdict(set)  # Each sentence, with the headers that make it true.
        self.symbols = {}  # The mangled and plain names of functions that a library must define.
        self._includes = defaultdict(set)
        self._classes = {}

        for cursor in self._parse("").cursor.get_children():
            if self._header_of(cursor):
                self._read(cursor, "")
        self._probe_classes()

    def reached_from(self, header):
        """The header, and all that it includes by any route."""
        reached, waiting = set(), [header]
        while waiting:
            reached.add(name := waiting.pop())
            waiting += self._includes[name] - reached
        return reached

    def _parse(self, more):
        source = "".join(f'#include "{name}"\n' for name in self.names) + more
        flags = subprocess.check_output(
            ["pkg-config", "--cflags", "absl_statusor", "libibverbs"], text=True).split()
        unit = cindex.Index.create().parse(
            "all.cc", ["-std=c++20", f"-I{self.folder}", *flags], [("all.cc", source)],
            cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
            | cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
        errors = [str(each) for each in unit.diagnostics if each.severity >= each.Error]
        if errors:
            raise AssertionError("\n".join(["Clang cannot read the headers:", *errors]))
        return unit

    def _name_of(self, file):
        prefix = f"{self.folder}/"
        return file.name.removeprefix(prefix) if file and file.name.startswith(prefix) else None

    def _header_of(self, cursor):
        return self._name_of(cursor.location.file)

    def _state(self, cursor, sentence):
        self.facts[sentence].add(self._header_of(cursor))

    def _read(self, cursor, scope):
        kind, name = cursor.kind, scope + cursor.spelling
        if kind == CursorKind.INCLUSION_DIRECTIVE:
            if (self.folder / cursor.spelling).exists() or cursor.spelling.startswith("."):
                self._includes[self._header_of(cursor)].add(
                    self._name_of(cursor.get_included_file()))
        elif kind == CursorKind.MACRO_DEFINITION:
            self._read_macro(cursor)
        elif kind == CursorKind.NAMESPACE:
            if cursor.spelling != "internal":
                for child in cursor.get_children():
                    self._read(child, name + "::")
        elif kind in EXTERN_C:
            for child in cursor.get_children():
                self._read(child, scope)
                self._read_binary_layout(child)
        elif kind == CursorKind.FRIEND_DECL:
            for child in cursor.get_children():
                if child.kind in FUNCTIONS:
                    self._read_function(child, f"{scope}(friend) {child.spelling}")
        elif cursor.lexical_parent != cursor.semantic_parent and kind not in CLASSES \
                and cursor.semantic_parent.kind != CursorKind.NAMESPACE:
            pass  # A member's definition outside its class, where it has been read already.
        elif kind in CLASSES or kind == CursorKind.CLASS_TEMPLATE:
            self._read_class(cursor, name)
        elif kind in FUNCTIONS:
            self._read_function(cursor, name)
        elif kind == CursorKind.ENUM_DECL:
            self._read_enum(cursor, scope)
        elif kind in ALIASES:
            self._state(cursor, f"{name} names {type_name(cursor.underlying_typedef_type)}")
        elif kind == CursorKind.USING_DECLARATION and cursor.semantic_parent.kind not in CLASSES:
            # It gives a public name to a declaration that may itself be internal.
            for index in range(cindex.conf.lib.clang_getNumOverloadedDecls(cursor.referenced)):
                self._read(cindex.conf.lib.clang_getOverloadedDecl(cursor.referenced, index), scope)
        elif kind in (CursorKind.VAR_DECL, CursorKind.FIELD_DECL):
            self._read_variable(cursor, name)
        elif kind.is_declaration() and cursor.spelling:  # Concepts, alias templates and the like.
            self._state(cursor, f"{name} is declared as {printed(cursor)}")

    def _read_binary_layout(self, cursor):
        """A C program is not compiled again for a new libwick.so, so its structs cannot grow."""
        if cursor.kind == CursorKind.STRUCT_DECL and cursor.is_definition():
            self._state(cursor, f"{cursor.spelling} has {cursor.type.get_size()} bytes")

    def _read_macro(self, cursor):
        name, *rest = cursor.get_tokens()
        words = [each.spelling for each in rest]
        if words[:1] == ["("] and rest[0].extent.start == name.extent.end:
            listed = words[1:words.index(")")]
            parameters = "".join(each if each in (",", "...") else "_" for each in listed)
            self._state(cursor, f"{name.spelling}({parameters}) is a macro")
        else:
            self._state(cursor, f"{name.spelling} is a macro")

    def _read_enum(self, cursor, scope):
        name = scope + cursor.spelling if not cursor.is_anonymous() else scope + "(enum)"
        sort = "a scoped" if cursor.is_scoped_enum() else "a plain"
        self._state(cursor, f"{name} is {sort} enum of {type_name(cursor.enum_type)}")
        for child in cursor.get_children():
            if child.kind == CursorKind.ENUM_CONSTANT_DECL:
                self._state(cursor, f"{name}::{child.spelling} is {child.enum_value}")

    def _read_variable(self, cursor, name):
        kind = cursor.type.get_canonical()
        if cursor.kind == CursorKind.VAR_DECL and kind.kind == TypeKind.CONSTANTARRAY:
            # A table may gain rows, as a layout's does with each new field.
            self._state(cursor, f"{name} is a table of {type_name(kind.element_type)}")
            return
        self._state(cursor, f"{name} has the type {type_name(kind)}")
        if (value := initial_value(cursor)) is not None:
            self._state(cursor, f"{name} starts as {value}")

    def _read_function(self, cursor, name):
        if cursor.availability == cindex.AvailabilityKind.NOT_AVAILABLE:
            return  # It is deleted.
        children = list(cursor.get_children())
        arguments = [each for each in children if each.kind == CursorKind.PARM_DECL]
        head = printed(cursor).partition(cursor.spelling + "(")[0]
        signature = f"{name}({', '.join(type_name(each.type) for each in arguments)})"
        if cursor.is_const_method():
            signature += " const"
        if cursor.kind == CursorKind.FUNCTION_TEMPLATE:
            # The head has the template's parameters and constraints.
            signature = f"{signature}, declared after '{head.strip()}',"
        signature += {"LVALUE": " &", "RVALUE": " &&"}.get(cursor.type.get_ref_qualifier().name, "")

        self._state(cursor, f"{signature} returns {type_name(cursor.result_type)}")
        for index, each in enumerate(arguments, 1):
            if (value := initial_value(each)) is not None:
                self._state(cursor, f"{signature} has {value} for argument {index} by default")
        is_conversion = cursor.kind in (CursorKind.CONSTRUCTOR, CursorKind.CONVERSION_FUNCTION)
        for quality, holds in {
            "public": cursor.access_specifier == AccessSpecifier.PUBLIC,
            "static": cursor.is_static_method(),
            "virtual": cursor.is_virtual_method(),
            "constexpr": "constexpr" in head.split(),
            "implicit": is_conversion and "explicit" not in head.split(),
            "noexcept": cursor.exception_specification_kind.name == "BASIC_NOEXCEPT",
        }.items():
            if holds:
                self._state(cursor, f"{signature} is {quality}")

        is_elsewhere = not (is_inlined(cursor) or cursor.is_pure_virtual_method()
                            or cursor.get_definition() or cursor.is_default_method())
        if is_elsewhere and cursor.kind != CursorKind.FUNCTION_TEMPLATE \
                and cursor.semantic_parent.kind != CursorKind.CLASS_TEMPLATE:
            self.symbols[cursor.mangled_name] = signature

    def _read_class(self, cursor, name):
        if not cursor.is_definition():
            return
        if cursor.semantic_parent.kind in CLASSES:  # It may be defined outside its class.
            name = cursor.type.spelling
        children = list(cursor.get_children())
        is_final = any(each.kind == CursorKind.CXX_FINAL_ATTR for each in children)
        self._state(cursor, f"{name} is a class")
        if not is_final:
            self._state(cursor, f"{name} can be derived from")
        # One more of these would make every program's own subclass abstract.
        pure = sorted(each.spelling for each in children if each.is_pure_virtual_method())
        self._state(cursor, f"{name} has these pure virtual functions: {', '.join(pure) or 'none'}")

        fields = 0
        takes_braces = not any(each.kind == CursorKind.CONSTRUCTOR for each in children)
        for child in children:
            if child.kind in PARAMETERS:
                self._state(cursor, f"{name} has the template parameter {printed(child)}")
            elif child.access_specifier == AccessSpecifier.PRIVATE:
                continue
            elif child.kind == CursorKind.CXX_BASE_SPECIFIER:
                if "internal::" not in child.type.get_canonical().spelling:
                    self._state(cursor, f"{name} derives from {type_name(child.type)}")
            elif child.kind.is_declaration():
                self._read(child, name + "::")
            if child.kind == CursorKind.FIELD_DECL and takes_braces:
                # Braces that list values without names depend on each member's place.
                fields += 1
                self._state(cursor, f"{name}::{child.spelling} is member {fields}")

        outer = cursor.semantic_parent
        is_nameable = outer.kind == CursorKind.NAMESPACE or (
            outer.type.spelling in self._classes
            and cursor.access_specifier == AccessSpecifier.PUBLIC)
        if cursor.kind in CLASSES and is_nameable and not cursor.is_anonymous():
            self._classes[cursor.type.spelling] = self._header_of(cursor)

    def _probe_classes(self):
        questions = [(name, trait) for name in self._classes for trait in TRAITS]
        unit = self._parse("namespace probes {\n" + "".join(
            f"constexpr bool probe_{index} = std::is_{trait}_v<{name}>;\n"
            for index, (name, trait) in enumerate(questions)) + "}\n")
        *_, probes = unit.cursor.get_children()
        for (name, trait), probe in zip(questions, probes.get_children(), strict=True):
            if initial_value(probe) == "1":
                self.facts[f"{name} is {trait.replace('_', ' ')}"].add(self._classes[name])


def broken_promises(released, current):
    """What a program could rely on in the released headers, and cannot in the current ones."""
    broken = [f"no longer true: {fact}" for fact in released.facts if fact not in current.facts]
    for header in filter(is_public, released.names):
        if header not in current.names:
            broken.append(f"{header} has gone")
            continue
        before, now = released.reached_from(header), current.reached_from(header)
        lost = [fact for fact, homes in released.facts.items()
                if homes & before and fact in current.facts and not current.facts[fact] & now]
        if lost:
            broken.append(f"{header} no longer declares {len(lost)} things, such as: {lost[0]}")
    return broken
