//! The measurements made beside the trials: bulk transfers and cold starts.

use pqntor_report::{Axis, Column, Mark, Page, Table, row};

use super::groups::{self, Groups};
use crate::record::{Bulk, Direction, Run};

pub fn add_goodput(page: &mut Page, run: &Run, groups: &Groups) {
    page.section("Goodput");
    if run.bulk.is_empty() {
        return page.paragraph("This run made no bulk transfers; --bulk-seconds adds them.");
    }
    page.paragraph(
        "The payload rate of one stream through one circuit, over the whole transfer with its slow \
         start. Each figure comes from a single transfer, so it has no interval, and under loss a \
         difference between suites may be luck.",
    );
    for direction in [Direction::Down, Direction::Up] {
        let name = name(direction);
        let axis = Axis::linear(format!("Goodput of one {name} (Mbit/s)"));
        let mut chart = groups.chart(axis).ticks_mean("narrowest link");
        for bulk in in_order(run).into_iter().filter(|bulk| bulk.direction == direction) {
            let marks = [bulk.goodput_mbit.map(Mark::Bar), bulk.bottleneck_mbit.map(Mark::Tick)];
            marks
                .into_iter()
                .flatten()
                .for_each(|mark| chart.add(&bulk.topo_id, &bulk.suite, mark));
        }
        if !chart.is_empty() {
            let caption = format!("Goodput of one {name}, beside the rate of the narrowest link.");
            page.figure(&format!("goodput-{name}"), &caption, &chart.to_svg());
        }
    }
    page.table(&goodput_table(run));
}

pub fn goodput_table(run: &Run) -> Table {
    let any_failed = run.bulk.iter().any(|bulk| bulk.error.is_some());
    let columns = [
        Column::text("Direction"),
        Column::number("Mbit/s", 2),
        Column::number("Link Mbit/s", 1),
        Column::number("Used (%)", 0),
        Column::number("Idle GET ms", 0),
        Column::number("Loaded GET ms", 0),
    ];
    let mut table = groups::table(
        "goodput",
        "Goodput beside the narrowest link's rate, and the median time of a small GET on a second \
         circuit before and during the transfer.",
        columns.into_iter().chain(any_failed.then(|| Column::prose("Error"))),
    );
    for bulk in in_order(run) {
        let used = bulk.goodput_mbit.zip(bulk.bottleneck_mbit).map(|(got, of)| 100.0 * got / of);
        let mut cells = row![
            &bulk.topo_id,
            &bulk.suite,
            name(bulk.direction),
            bulk.goodput_mbit,
            bulk.bottleneck_mbit,
            used,
            bulk.idle_get_ms,
            bulk.loaded_get_ms,
        ];
        cells.extend(bulk.error.as_ref().map(Into::into));
        table.push(cells);
    }
    table
}

pub fn add_cold_starts(page: &mut Page, run: &Run) {
    if run.cold_starts.is_empty() {
        return;
    }
    page.section("Cold start");
    page.paragraph(
        "What the trials leave out: a client with no cached directory and no open link fetches \
         the directory, then builds its first circuit, which includes the TCP, TLS and link \
         handshakes. Each row is a single start.",
    );
    let any_failed = run.cold_starts.iter().any(|start| start.error.is_some());
    let columns = ["Directory (ms)", "First circuit (ms)", "Total (ms)", "Client's IP bytes"];
    let columns = columns.map(|heading| Column::number(heading, 0)).into_iter();
    let columns = columns.chain(any_failed.then(|| Column::prose("Error")));
    let mut table = groups::table("cold-start", "A client's start from nothing.", columns);
    let mut starts: Vec<_> = run.cold_starts.iter().collect();
    starts.sort_by_cached_key(|start| (groups::place(run, &start.topo_id), &start.topo_id));
    for start in starts {
        let mut cells = row![
            &start.topo_id,
            &start.suite,
            start.directory_ms,
            start.first_circuit_ms,
            start.directory_ms.zip(start.first_circuit_ms).map(|(first, then)| first + then),
            start.wire_bytes,
        ];
        cells.extend(start.error.as_ref().map(Into::into));
        table.push(cells);
    }
    page.table(&table);
}

fn in_order(run: &Run) -> Vec<&Bulk> {
    let mut all: Vec<_> = run.bulk.iter().collect();
    all.sort_by_cached_key(|one| (groups::place(run, &one.topo_id), &one.topo_id, one.direction));
    all
}

fn name(direction: Direction) -> &'static str {
    match direction {
        Direction::Down => "download",
        Direction::Up => "upload",
    }
}
