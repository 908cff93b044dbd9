"""A crate may import only those in lower rows."""

import pytest

SECTIONS = [
    "dependencies",
    "dev-dependencies",
    "build-dependencies",
    "target.'cfg(unix)'.dependencies",
]


def needs(folder, section="dependencies"):
    return f'[{section}]\n{folder.split("/")[1]} = {{ path = "../../{folder}" }}\n'


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize(
    ("upper", "lower"), [("router/node", "core/cell"), ("core/protocol", "core/cell")]
)
def test_an_import_may_point_down_but_not_up(workspace, section, upper, lower):
    workspace.add_crate(lower)
    workspace.add_crate(upper, needs(lower, section))
    assert workspace.faults() == []

    workspace.add_crate(upper)
    workspace.add_crate(lower, needs(upper, section))
    assert workspace.faults() == [f"error: cell imports crates/{upper}, which is above it"]


def test_crates_in_one_row_stay_apart(workspace):
    workspace.add_crate("router/relay")
    workspace.add_crate("router/client", needs("router/relay"))
    assert workspace.faults() == [
        "error: client imports crates/router/relay, which is in its own row"
    ]


@pytest.mark.parametrize(
    ("folder", "advice"),
    [("tools/cell", "it belongs in crates/core/cell"), ("core/misc", "give it a row")],
)
def test_a_crate_must_be_in_its_row(workspace, folder, advice):
    workspace.add_crate(folder)
    (fault,) = workspace.faults()
    assert f"in crates/{folder} is in no row: {advice}" in fault


@pytest.mark.parametrize(
    "source",
    [
        '#[path = "../../../router/node/src/lib.rs"] mod node;',
        '#[cfg(test)] #[path = "../../../router/node/src/lib.rs"] mod node;',
        'include!("../../../router/node/src/lib.rs");',
    ],
)
def test_a_crate_may_not_compile_the_source_of_another(workspace, source):
    workspace.add_crate("router/node")
    workspace.add_crate("core/cell", lib='#[path = "other.rs"] mod own;', other="")
    assert workspace.faults() == []

    workspace.add_crate("core/cell", lib=source)
    (fault,) = workspace.faults()
    assert "cell compiles crates/router/node/src/lib.rs" in fault
