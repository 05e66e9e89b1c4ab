//! Printing and asking.

use std::io::{BufRead, IsTerminal, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use super::Usage;
use crate::domain::text;

#[derive(Clone, Debug, clap::Args)]
pub struct OutputFlags {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Debug, clap::Args)]
pub struct WideOutputFlags {
    /// The output format; wide lists every resource
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "wide", "json"])]
    output: String,
}

impl WideOutputFlags {
    pub fn is_wide(&self) -> bool {
        self.output == "wide"
    }

    pub fn narrow(&self) -> OutputFlags {
        OutputFlags { output: if self.output == "json" { Format::Json } else { Format::Text } }
    }
}

impl OutputFlags {
    pub fn print<T: Serialize>(&self, report: &T, as_text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        match self.output {
            Format::Text => say_all(as_text(report)),
            Format::Json => write(&serde_json::to_string_pretty(report)?),
        }
        Ok(())
    }

    /// Prints a plan or progress. With JSON output it goes to stderr, so that stdout stays valid JSON.
    pub fn narrate(&self, line: impl AsRef<str>) {
        match self.output {
            Format::Text => say(line),
            Format::Json => note(line.as_ref()),
        }
    }

    pub fn narrates_to_terminal(&self) -> bool {
        let is_terminal = match self.output {
            Format::Text => std::io::stdout().is_terminal(),
            Format::Json => std::io::stderr().is_terminal(),
        };
        is_terminal && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
    }

    /// Replaces the terminal's current line.
    pub fn rewrite_line(&self, line: &str) {
        let mut stream: Box<dyn Write> = match self.output {
            Format::Text => Box::new(std::io::stdout()),
            Format::Json => Box::new(std::io::stderr()),
        };
        let _ = write!(stream, "\r\x1b[K{}", text::printable(line)).and_then(|()| stream.flush());
    }
}

/// Prints a line. Every line is escaped here, so that text from users or clouds cannot control the terminal.
pub fn say(line: impl AsRef<str>) {
    write(&text::printable(line.as_ref()));
}

pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::printable(line));
}

pub fn complain(error: &(dyn std::error::Error + 'static)) {
    let _ = writeln!(std::io::stderr(), "error: {}", text::causes(error));
}

pub fn say_all(lines: impl IntoIterator<Item = String>) {
    lines.into_iter().for_each(say);
}

/// Write errors are ignored, because a closed pipe must not stop a command halfway through a change.
fn write(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        // Not `format!`, which panics on a width above 65,535.
        let pad = |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width - cell.chars().count());
        let cells: Vec<_> = row.iter().zip(widths).map(pad).collect();
        cells.join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[derive(Clone, Debug, clap::Args)]
pub struct ConsentFlags {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl ConsentFlags {
    pub fn ask(&self, question: &str) -> Result<()> {
        self.ask_or(question, "nothing was changed")
    }

    pub fn ask_midway(&self, question: &str) -> Result<()> {
        self.ask_or(question, "stopped halfway")
    }

    fn ask_or(&self, question: &str, otherwise: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let _ = write!(std::io::stderr(), "{question} [y/N] ");
        let mut answer = String::new();
        if std::io::stdin().lock().read_line(&mut answer)? == 0 && !std::io::stdin().is_terminal() {
            let _ = writeln!(std::io::stderr());
            bail!(Usage(format!("{otherwise}: there is nobody to ask, so pass --yes")));
        }
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("{otherwise}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_takes_a_cell_of_any_length() {
        let long = "x".repeat(70_000);
        let lines = table(["NAME", "ID"], [["é".into(), long.clone()]]);
        assert_eq!(lines, ["NAME   ID".into(), format!("é      {long}")]);
    }
}
