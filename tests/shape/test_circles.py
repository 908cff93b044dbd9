"""Modules of one crate may not import each other in a circle, however the import is written."""

import pytest

ROOT = """
mod a;
#[macro_use]
mod b;
pub use b::{B, B as Renamed, deep::*};
pub struct InRoot;
"""
# `b` uses `a`, so any use of `b` in `a` closes a circle.
B = """
use crate::a::A;
pub struct B;
pub fn make() {}
pub mod deep { pub struct Deep; pub fn dig() {} }
macro_rules! shout { () => {} }
"""


def faults(workspace, a):
    workspace.add_crate("router/node", lib=ROOT, a=f"pub struct A;\n{a}", b=B)
    return workspace.faults()


@pytest.mark.parametrize(
    "closing",
    [
        "use crate::b::B;",
        "use crate::{InRoot, b::{self as other}};",
        "use super::b::*;",
        "fn f() { use crate::b::deep::Deep; }",
        "fn f() { crate::b::make() }",
        "fn f(_: Vec<super::b::B>) {}",
        "fn f() { <crate::B as Default>::default(); }",
        "fn f() { assert!(matches!(1, crate::b::ONE)); }",
        "macro_rules! m { ($($x:expr),*) => { $($crate::b::make();)* } }",
        "fn f() { shout!() }",
        '#[serde(with = "crate::b")] struct S;',
        "use crate::B;",
        "use crate::Renamed;",
        "use crate::Deep;",
        "use super::*; fn f(_: B) {}",
        "use super::*; fn f() { b::make() }",
        "use super::*; fn f() { dig() }",
        "use crate as root; fn f() { root::B::new(); }",
        "mod inner { use super::super::B; }",
        "#[cfg(not(test))] use crate::B;",
        "#[cfg(any(test, unix))] use crate::B;",
    ],
)
def test_a_circle_is_found(workspace, closing):
    heading, there, back = faults(workspace, closing)
    assert heading == "error: modules of node import each other in a circle:"
    assert there.startswith("  crates/router/node/src/a.rs:2: a uses b (")
    assert back == "  crates/router/node/src/b.rs:2: b uses a (crate::a::A)"


@pytest.mark.parametrize(
    "harmless",
    [
        "",
        "use crate::InRoot;",
        "use super::*; fn f(_: InRoot) {}",
        'use super::*; fn f(b: u8, dig: u8) { println!("{}", b + dig); let _ = b + dig; }',
        "use super::*; struct B; fn f(_: B) {}",
        "use super::*; use other::B; fn f(_: B) {}",
        "use super::*; enum E { B } impl E { fn dig(&self) { self.dig() } }",
        '/// See [`crate::B`].\nconst S: &str = "crate::b::B"; // crate::B',
        "#[cfg(test)] mod tests { use crate::B; }",
        "#[cfg(all(unix, test))]\n/// A comment.\nmod tests { use crate::B; }",
        "mod child { pub struct C; use super::A; } use child::C;",
    ],
)
def test_no_circle_is_imagined(workspace, harmless):
    assert faults(workspace, harmless) == []


def test_a_long_circle_among_submodules_is_printed_edge_by_edge(workspace):
    sources = {
        "lib": "mod top;",
        "top": "mod x; mod y; mod z; use z::Z;",
        "top__x": "pub struct X; mod leaf;",
        "top__x__leaf": "\n\nuse crate::top::y::Y;",
        "top__y__mod": "pub struct Y(super::Z);",
    }
    workspace.add_crate("router/node", **sources, top__z="pub struct Z;")
    assert workspace.faults() == []

    workspace.add_crate("router/node", **sources, top__z="pub struct Z(super::x::X);")
    assert sorted(workspace.faults()[1:]) == [
        "  crates/router/node/src/top/x/leaf.rs:3: top::x uses top::y (crate::top::y::Y)",
        "  crates/router/node/src/top/y/mod.rs:1: top::y uses top::z (super::Z)",
        "  crates/router/node/src/top/z.rs:1: top::z uses top::x (super::x::X)",
    ]


def test_a_program_is_checked_like_a_library(workspace):
    workspace.add_crate("tools/lab", main="mod a { use crate::b; } mod b { use crate::a; }")
    assert "modules of lab import each other" in workspace.faults()[0]
