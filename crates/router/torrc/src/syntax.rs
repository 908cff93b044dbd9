//! The torrc's syntax: comments, continuation lines, quoted strings and `%include`.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Place};

/// The most text that a torrc and the files it includes may hold between them.
const MAX_BYTES: u64 = 16 << 20;

/// Writes `text` as a quoted string, which a torrc and the control port both read back unchanged.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            c if c.is_ascii_control() => drop(write!(quoted, "\\{:03o}", c as u8)),
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Decodes the C-style quoted string at the start of `text`, and returns it with what follows.
pub fn unquote(text: &str) -> Option<(Vec<u8>, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut decoded = Vec::new();
    loop {
        let (plain, marked) = rest.split_at(rest.find(['"', '\\'])?);
        decoded.extend_from_slice(plain.as_bytes());
        if let Some(after) = marked.strip_prefix('"') {
            return Some((decoded, after));
        }
        let (byte, after) = unescape(&marked[1..])?;
        decoded.push(byte);
        rest = after;
    }
}

/// One option and its value.
#[derive(Clone)]
pub(super) struct Line {
    pub name: String,
    pub value: String,
    /// `None` for a value that a controller set.
    pub place: Option<Place>,
}

pub(super) fn read(file: &Path) -> Result<Vec<Line>, Error> {
    let mut reader = Reader::default();
    let text = reader.open(file).map_err(Error::new)?;
    reader.scan(&text, Some(file.into()))?;
    Ok(reader.lines)
}

pub(super) fn parse(text: &str) -> Result<Vec<Line>, Error> {
    let mut reader = Reader::default();
    reader.scan(text, None)?;
    Ok(reader.lines)
}

#[derive(Default)]
struct Reader {
    lines: Vec<Line>,
    bytes: u64,
    /// The files whose `%include` lines led here.
    including: Vec<PathBuf>,
}

impl Reader {
    fn open(&mut self, file: &Path) -> Result<String, String> {
        let mut bytes = Vec::new();
        File::open(file)
            .and_then(|opened| opened.take(MAX_BYTES + 1 - self.bytes).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        self.bytes += bytes.len() as u64;
        if self.bytes > MAX_BYTES {
            return Err(format!("{} is too long for a torrc (over 16 MiB)", file.display()));
        }
        // Comments may be in any encoding; `split` refuses stray bytes anywhere else.
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn scan(&mut self, text: &str, file: Option<Arc<Path>>) -> Result<(), Error> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut rows = text.split(['\n', '\r']).enumerate();
        while let Some((index, row)) = rows.next() {
            let row = row.trim();
            if row.is_empty() || row.starts_with('#') {
                continue;
            }
            let place = Some(Place { file: file.clone(), line: Some(index + 1) });
            let line = match split(row, rows.by_ref().map(|(_, row)| row)) {
                Ok((name, value)) => Line { name: name.into(), value, place },
                Err(message) => return Err(Error { place, message: message.into() }),
            };
            if line.name == "%include" { self.include(&line)? } else { self.lines.push(line) }
        }
        Ok(())
    }

    fn include(&mut self, line: &Line) -> Result<(), Error> {
        let files = included_files(Path::new(&line.value))
            .map_err(|error| line.error(format!("cannot include {}: {error}", line.value)))?;
        for file in files {
            if self.including.contains(&file) {
                return Err(line.error(format!("{} includes itself", file.display())));
            }
            let text = self.open(&file).map_err(|cause| line.error(cause))?;
            self.including.push(file.clone());
            self.scan(&text, Some(file.into()))?;
            self.including.pop();
        }
        Ok(())
    }
}

/// The files that `%include` means: one file, those in a folder, or those like `folder/*.conf`.
fn included_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    let pattern = path.file_name().and_then(|name| name.to_str()?.split_once('*'));
    let (folder, (prefix, suffix)) = match pattern {
        Some(pattern) => (path.with_file_name("."), pattern),
        None if path.is_dir() => (path.to_owned(), ("", "")),
        None => return Ok(vec![path.canonicalize()?]),
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(folder.canonicalize()?)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let matches = name.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix));
        if matches && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Splits a row into a name and a value, which may go on in the `following` rows.
fn split<'a>(
    row: &'a str,
    following: impl Iterator<Item = &'a str>,
) -> Result<(&'a str, String), &'static str> {
    const NOT_UTF8: &str = "this line is not UTF-8 text; save the file as UTF-8";
    let end = row.find(|c: char| c.is_whitespace() || c == '#' || c == '\\');
    let (name, rest) = row.split_at(end.unwrap_or(row.len()));
    let rest = rest.trim_start();
    let value = if rest.starts_with('"') {
        let (bytes, after) = unquote(rest)
            .ok_or("a quoted string lacks its closing quote, or has an unknown \\ escape")?;
        if after.trim_start().chars().next().is_some_and(|c| c != '#') {
            return Err("there is more text after the closing quote");
        }
        String::from_utf8(bytes).map_err(|_| NOT_UTF8)?
    } else {
        join(rest, following)
    };
    let stray = ['\0', char::REPLACEMENT_CHARACTER];
    if name.contains(stray) || value.contains(stray) { Err(NOT_UTF8) } else { Ok((name, value)) }
}

/// Joins rows that end in a backslash. After the first of those, a comment continues too.
fn join<'a>(first: &'a str, following: impl Iterator<Item = &'a str>) -> String {
    let mut value = String::new();
    for (index, row) in std::iter::once(first).chain(following).enumerate() {
        let (text, continues) = match (row.split_once('#'), row.trim_end().strip_suffix('\\')) {
            (Some((text, _comment)), _) => (text, index > 0),
            (None, Some(text)) => (text, true),
            (None, None) => (row, false),
        };
        value += text;
        if !continues {
            break;
        }
    }
    value.trim().into()
}

/// Decodes what follows a backslash.
fn unescape(text: &str) -> Option<(u8, &str)> {
    let simple = match text.bytes().next()? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        literal @ (b'"' | b'\'' | b'\\') => literal,
        b'x' | b'X' => return Some((hex::decode(text.get(1..3)?).ok()?[0], &text[3..])),
        _ => {
            let digits = text.bytes().take(3).take_while(|b| (b'0'..=b'7').contains(b)).count();
            return Some((u8::from_str_radix(&text[..digits], 8).ok()?, &text[digits..]));
        }
    };
    Some((simple, &text[1..]))
}

impl Line {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { place: self.place.clone(), message: message.into() }
    }
}
