//! How closely the emulator follows a link's delay, rate and loss on this host.

use std::fmt;
use std::time::Duration;

use pqntor_emulator::selftest::{self, Capacity, Losses, Rate, RoundTrip};
use pqntor_launch::Machine;
use pqntor_report::{Column, Table, binomial_interval, row};
use serde::Serialize;

const LASTING: Duration = Duration::from_secs(1);
/// The longer ones get fewer pings, so that each takes about a second.
const ROUND_TRIPS: [Pings; 3] = [
    Pings { round_trip_ms: 2, count: 201 },
    Pings { round_trip_ms: 40, count: 25 },
    Pings { round_trip_ms: 300, count: 5 },
];
const RATES_MBIT: [f64; 3] = [1.0, 12.0, 200.0];
const LOSSES_PERCENT: [f64; 2] = [0.5, 3.5];
const LOSS_PACKETS: u64 = 20_000;
/// The packet rate rises by this much until the emulator no longer keeps up.
const CAPACITY_STEP: f64 = 50_000.0;
const CAPACITY_STEPS: u32 = 12;

/// What [`measure`] found.
#[derive(Serialize)]
pub struct Report {
    host: Machine,
    round_trips: Vec<RoundTrip>,
    rates: Vec<Rate>,
    losses: Vec<Losses>,
    capacity: Vec<Capacity>,
    /// The most that was delivered while the emulator kept up.
    packets_per_second: f64,
}

struct Pings {
    round_trip_ms: u64,
    count: usize,
}

/// Takes about 20 s. The process must have called [`pqntor_emulator::isolate`].
pub fn measure() -> Result<Report, pqntor_emulator::Error> {
    let round_trip = |pings: Pings| {
        selftest::round_trip(Duration::from_millis(pings.round_trip_ms), pings.count)
    };
    let losses = |percent| selftest::losses(percent, LOSS_PACKETS);
    let mut report = Report {
        host: Machine::this(),
        round_trips: ROUND_TRIPS.into_iter().map(round_trip).collect::<Result<_, _>>()?,
        rates: RATES_MBIT
            .into_iter()
            .map(|mbit| selftest::rate(mbit, LASTING))
            .collect::<Result<_, _>>()?,
        losses: LOSSES_PERCENT.into_iter().map(losses).collect::<Result<_, _>>()?,
        capacity: Vec::new(),
        packets_per_second: 0.0,
    };
    for step in 1..=CAPACITY_STEPS {
        let step = selftest::capacity(CAPACITY_STEP * f64::from(step), LASTING)?;
        report.capacity.push(step);
        if step.accuracy.kept_up() {
            report.packets_per_second =
                report.packets_per_second.max(step.delivered_per_second.round());
        }
        if step.delivered_per_second < 0.98 * step.offered_per_second {
            break;
        }
    }
    Ok(report)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table().fmt(f)
    }
}

impl Report {
    fn table(&self) -> Table {
        let columns = [
            Column::text("Measure"),
            Column::number("Set", 2),
            Column::number("Measured", 2),
            Column::text("Note"),
        ];
        let mut table =
            Table::new("emulator", format!("The emulator on {}", self.host.cpu), columns);
        for one in &self.round_trips {
            let note = format!("median; at most {:.2}", one.max_ms);
            table.push(row!["Round trip (ms)", one.set_ms, one.median_ms, note]);
        }
        for one in &self.rates {
            let note = format!("{:+.2}%", 100.0 * (one.measured_mbit / one.set_mbit - 1.0));
            table.push(row!["Rate (Mbit/s)", one.set_mbit, one.measured_mbit, note]);
        }
        for one in &self.losses {
            let interval = binomial_interval(one.lost, one.sent).map(|share| 100.0 * share);
            let note = format!("95% interval {:.2} to {:.2}", interval.low, interval.high);
            table.push(row![
                "Loss (%)",
                one.set_percent,
                100.0 * one.lost as f64 / one.sent as f64,
                note
            ]);
        }
        for Capacity { offered_per_second, delivered_per_second, accuracy } in &self.capacity {
            let verdict = if accuracy.kept_up() { "kept up" } else { "fell behind" };
            let (late, drops) = (accuracy.late_p99_us, accuracy.unintended_drops);
            let note = format!("{verdict}: 99% within {late} µs, {drops} dropped");
            table.push(row![
                "Packets (1000/s)",
                offered_per_second / 1e3,
                delivered_per_second / 1e3,
                note
            ]);
        }
        table
    }
}
