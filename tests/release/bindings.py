"""What libwick.so, the Python package and the SystemVerilog package offer, as words by subject."""

import enum
import inspect
import json
import os
import re
import sys

from commands import output_of


def c_library_of(prefix):
    [library] = prefix.glob("**/libwick.so")
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    soname = re.search(r"SONAME +(\S+)", output_of("objdump", "-p", library))[1]
    return {soname: set(symbols.split())}


def systemverilog_of(prefix):
    """Each constant with its value, and each function with how many arguments it has."""
    text = re.sub(r"//.*", "", (prefix / "share/wick/wick_pkg.sv").read_text())
    functions = re.findall(r"function[\w\s]+?(wick_\w+)\(([^)]*)\)", text)
    constants = re.findall(r"(WICK_\w+) = (\d+)", text)
    return {"wick_pkg": {f"{name}={value}" for name, value in constants}
            | {f"{name}/{len(re.findall(r'[^,]+', listed))}" for name, listed in functions}}


def python_of(prefix):
    # Another process imports it, since this one may have to read two copies.
    path = str(prefix / "lib/python3/dist-packages")
    found = output_of("env", f"PYTHONPATH={path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}",
                      sys.executable, "-B", __file__)
    return {subject: set(words) for subject, words in json.loads(found).items()}


def words_of_function(function):
    words = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        is_list = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        words.append(each.name if each.kind >= each.KEYWORD_ONLY else f"{place}:{each.name}")
        if not is_list and each.default is each.empty:
            words.append(f"{each.name}:required")
    return words


def describe(name, thing, found):
    if inspect.isfunction(thing):
        found[name] = words_of_function(thing)
    elif inspect.isclass(thing) and issubclass(thing, enum.Enum):
        found[name] = [f"{key}={each.value}" for key, each in thing.__members__.items()]
    elif inspect.isclass(thing):
        ours = [each for each in thing.__mro__ if each.__module__.startswith("wick")]
        names = {key for each in ours for key in (*vars(each), *inspect.get_annotations(each))}
        found[name] = [key for key in names if not key.startswith("_")]
        found[name] += [f"is:{each.__name__}" for each in thing.__mro__]
        for key in {*found[name], "__init__"} & names:
            describe(f"{name}.{key}", getattr(thing, key, None), found)


if __name__ == "__main__":
    import wick
    subjects = {"python wick": wick.__all__}
    for public in wick.__all__:
        describe(f"python wick.{public}", getattr(wick, public), subjects)
    print(json.dumps(subjects))
