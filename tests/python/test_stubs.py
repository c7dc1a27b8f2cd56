"""The type stubs name exactly what the native module has."""

import ast
from pathlib import Path

from tercel import _native


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stubs_match_the_module():
    stubs = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text())
    declared = {item.name: item for item in stubs.body if isinstance(item, ast.ClassDef | ast.FunctionDef)}
    assert public(declared) == public(dir(_native))
    for name in public(declared):
        if isinstance(declared[name], ast.ClassDef):
            members = (member.name for member in declared[name].body if isinstance(member, ast.FunctionDef))
            assert public(members) == public(vars(getattr(_native, name)))
