//! Takes the protocol's streams away from the rest of the process.

use crate::error::{Error, Explain, Result};
use parking_lot::Mutex;
use std::io::{self, Read, Write};

pub(super) struct Streams {
    pub(super) input: Box<dyn Read + Send>,
    pub(super) output: Box<dyn Write + Send>,
}

enum State {
    Unclaimed,
    Claimed(Streams),
    Serving,
}

static STATE: Mutex<State> = Mutex::new(State::Unclaimed);

/// Reserves stdin and stdout for the protocol. Afterwards anything that the process or its children
/// print goes to stderr, and they read an empty input.
///
/// [`Server::serve_stdio`](crate::Server::serve_stdio) does this itself. Call it first in `main` if
/// code that runs before then may print. Only Unix can redirect the streams.
pub fn claim() -> Result {
    let mut state = STATE.lock();
    if matches!(*state, State::Unclaimed) {
        *state = State::Claimed(redirect().explain("cannot take over stdin and stdout")?);
    }
    Ok(())
}

pub(super) fn take() -> Result<Streams> {
    claim()?;
    match std::mem::replace(&mut *STATE.lock(), State::Serving) {
        State::Claimed(streams) => Ok(streams),
        _ => Err(Error::new("a process can serve stdio only once")),
    }
}

#[cfg(unix)]
fn redirect() -> io::Result<Streams> {
    use std::fs::File;
    use std::os::fd::AsFd;

    // These copies close on exec, so no child inherits them.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(Streams { input: Box::new(input), output: Box::new(output) })
}

#[cfg(not(unix))]
fn redirect() -> io::Result<Streams> {
    Ok(Streams { input: Box::new(io::stdin()), output: Box::new(io::stdout()) })
}
