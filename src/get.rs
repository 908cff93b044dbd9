//! `pqntor get`: fetches a URL through a running client.

use std::fs::{File, Permissions};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use pqntor_clients::http::{self, Response, Url};
use pqntor_clients::{Error, Host, socks};
use tempfile::TempPath;

use crate::exit::bad_input;
use crate::{address, output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// An http or https URL, of an onion service or of a name that the exit resolves
    url: Url,
    /// The client's SOCKS port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9050", value_parser = address::parse)]
    socks: SocketAddr,
    /// Write the body to this file, which changes only once all of it has arrived
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Where `-o` sends the body.
struct Destination {
    file: File,
    /// `None` if `file` is a device or a pipe, which is written directly.
    draft: Option<Draft>,
}

/// A temporary file that takes the place of `target` once it is complete.
struct Draft {
    path: TempPath,
    target: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let Some(path) = args.output.as_deref().filter(|path| *path != Path::new("-")) else {
        return fetch(&args, output::bytes).await;
    };
    let unwritable = || format!("cannot write {}", path.display());
    let stop = signals::stop_request()?;
    let mut destination = Destination::open(path).with_context(unwritable).map_err(bad_input)?;
    let write = |data: &[u8]| destination.file.write_all(data).with_context(unwritable);
    tokio::select! {
        outcome = fetch(&args, write) => outcome?,
        () = stop => bail!("interrupted"),
    }
    let renamed = destination.draft.map_or(Ok(()), |draft| draft.path.persist(draft.target));
    renamed.with_context(unwritable)
}

async fn fetch(
    args: &Args,
    mut write: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut response = request(args).await?;
    if !response.status.is_success() {
        let location = response.headers.get("location").and_then(|value| value.to_str().ok());
        let hint = location.map(|location| format!("; it points to {location}"));
        bail!("the server answered {}{}", response.status, hint.unwrap_or_default());
    }
    while let Some(chunk) = response.chunk().await? {
        write(&chunk)?;
    }
    Ok(())
}

async fn request(Args { url, socks, .. }: &Args) -> anyhow::Result<Response> {
    let stream = socks::connect(&Host::loopback(), *socks, url.host(), url.port(), None).await;
    let stream = stream.map_err(|error| match error {
        Error::Io { .. } => anyhow!("{error}; start `pqntor up`, or name a client with --socks"),
        Error::Invalid(_) => bad_input(error),
        _ => error.into(),
    })?;
    if !url.is_https() {
        return Ok(http::get(stream, url).await?);
    }
    let stream = http::secure(stream, url).await.map_err(|error| match error {
        Error::Invalid(_) => bad_input(error),
        _ => error.into(),
    })?;
    Ok(http::get(stream, url).await?)
}

impl Destination {
    /// A draft beside the file, or the thing itself if it is a device or a pipe.
    fn open(path: &Path) -> std::io::Result<Self> {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { file: File::create(path)?, draft: None });
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let (file, draft) = tempfile::Builder::new()
            .permissions(existing.map_or(Permissions::from_mode(0o666), |old| old.permissions()))
            .tempfile_in(path.parent().unwrap_or(&path))
            .map_err(|error| error.kind())?
            .into_parts();
        Ok(Self { file, draft: Some(Draft { path: draft, target: path }) })
    }
}
