//! Stands in for the sandbox on a system that has none.

use super::settings::SandboxSettings;
use sluicegate::egress::ClientBuilder;
use sluicegate::{Error, Result};
use std::ffi::OsString;

/// Does nothing on this system, which has no sandbox.
pub fn become_launcher_if_asked() {}

pub(crate) enum Sandbox {}

impl Sandbox {
    pub(crate) const LAUNCHER: &str = "";

    pub(crate) fn open(_: &str, _: &SandboxSettings, _: ClientBuilder) -> Result<Self> {
        Err(Error::new("a sandbox needs Linux, so it is not started"))
    }

    pub(crate) fn environment(&self) -> Vec<(&'static str, OsString)> {
        match *self {}
    }
}
