//! Finds the files that an `%include` line means.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use glob::Pattern;

/// The files that `pattern` matches, and those in the folders that it matches, in lexical order.
pub(super) fn files(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let found = match has_wildcard(pattern) {
        true => matches(pattern)?,
        false => vec![Path::new(pattern).canonicalize()?],
    };
    let mut files = Vec::new();
    for path in found {
        if path.is_dir() { files.extend(files_in(&path)?) } else { files.push(path) }
    }
    Ok(files)
}

pub(super) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let found = glob::glob(&as_glob(pattern)).map_err(io::Error::other)?;
    let mut found = found.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    // The library's own option for hidden names panics at a name that is not UTF-8.
    found.retain(|path| {
        let mut parts = path.components().rev().zip(Path::new(pattern).components().rev());
        parts.all(|(part, asked)| !is_hidden(part) || is_hidden(asked))
            && (path.is_file() || path.is_dir())
    });
    found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(found)
}

/// Tor's wildcards are `*` and `?`, which a backslash escapes. The library has no backslash, and
/// would give `[` and `**` a meaning.
fn as_glob(pattern: &str) -> String {
    let (mut glob, mut characters) = (String::new(), pattern.chars().peekable());
    while let Some(character) = characters.next() {
        let literal = match character {
            '*' if glob.ends_with('*') => continue,
            '*' | '?' => {
                glob.push(character);
                continue;
            }
            '\\' => characters.next_if(|next| matches!(next, '*' | '?')).unwrap_or(character),
            _ => character,
        };
        glob += &Pattern::escape(&literal.to_string());
    }
    glob
}

/// Hidden files and subfolders are left out.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.is_file() && !file.components().next_back().is_some_and(is_hidden));
    files.sort();
    Ok(files)
}

fn is_hidden(part: Component) -> bool {
    part.as_os_str().as_encoded_bytes().starts_with(b".")
}
