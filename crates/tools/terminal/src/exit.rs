//! Turns a command's outcome into an exit status and at most one line on standard error.
//!
//! The status is 0 when the job is done, 1 when it failed, and 2 for bad arguments or input.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;

use crate::output::ReaderGone;

const BAD_INPUT: u8 = 2;

/// Blames an error on the user's arguments or files: `.map_err(bad_input)?`.
pub fn bad_input(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow::Error::new(BadInput(error.into()))
}

/// Prints the error if there is one, and gives the status with which to exit.
pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.is::<ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    complain(&format!("{error:#}"));
    if error.is::<BadInput>() { ExitCode::from(BAD_INPUT) } else { ExitCode::FAILURE }
}

/// Prints help or the version as asked, and folds any other message of clap's into one line.
pub fn report_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return if error.use_stderr() { ExitCode::from(BAD_INPUT) } else { ExitCode::SUCCESS };
    }
    let text = error.to_string();
    let causes: Vec<&str> = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        .map(str::trim)
        .collect();
    complain(&format!("{}; see --help", causes.join("; ")));
    ExitCode::from(BAD_INPUT)
}

fn complain(message: &str) {
    let lines: Vec<&str> = message.lines().map(str::trim).filter(|l| !l.is_empty()).collect();
    // With standard error closed there is nowhere left to report to.
    let _ = writeln!(io::stderr(), "error: {}", lines.join(" "));
}

#[derive(Debug)]
struct BadInput(anyhow::Error);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for BadInput {}
