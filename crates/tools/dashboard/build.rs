//! Writes the map's coastline as JSON, by drawing ratatui's world map and noting where it falls.

use std::path::Path;
use std::{env, fs, io};

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::symbols::Marker;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas, Map, MapResolution};

const CELLS_PER_DEGREE: u16 = 4;
/// A buffer holds at most 65,535 cells, so the world is drawn in tiles.
const TILE_DEGREES: u16 = 45;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let edges = |from: i16| (-from..from).step_by(TILE_DEGREES.into()).map(f64::from);
    let tiles = edges(90).flat_map(|south| edges(180).map(move |west| coast(south, west)));
    let points: Vec<_> = tiles.flatten().map(|point| format!("{point:?}")).collect();
    let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::write(Path::new(&folder).join("coast.json"), format!("[{}]", points.join(",")))
}

/// Each point's latitude and longitude.
fn coast(south: f64, west: f64) -> Vec<[f64; 2]> {
    let (side, degrees) = (TILE_DEGREES * CELLS_PER_DEGREE + 1, f64::from(TILE_DEGREES));
    let area = Rect::new(0, 0, side, side);
    let mut buffer = Buffer::empty(area);
    Canvas::default()
        .marker(Marker::Dot)
        .x_bounds([west, west + degrees])
        .y_bounds([south, south + degrees])
        .paint(|context| context.draw(&Map { resolution: MapResolution::High, ..Map::default() }))
        .render(area, &mut buffer);
    let middle = |cell: u16| (f64::from(cell) + 0.5) / f64::from(CELLS_PER_DEGREE);
    let drawn = buffer.content.iter().enumerate().filter(|(_, cell)| **cell != Cell::default());
    let cells = drawn.map(|(index, _)| buffer.pos_of(index));
    cells.map(|(x, y)| [south + degrees - middle(y), west + middle(x)]).collect()
}
