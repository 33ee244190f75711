//! One row: a job, the servers that do it, and how they are driven and measured.

use crate::client::{OLDER, STATELESS};
use crate::job::Job;
use crate::server::{BOTH_CORES, FIRST_CORE};

const CONNECTIONS: usize = 32;

pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) job: Job,
    /// Command lines: ours, and then the peers that have the feature.
    pub(crate) servers: Vec<String>,
    /// The name and command line of a server that is shown for scale, and has no part in the ratio.
    pub(crate) reference: Option<(&'static str, &'static str)>,
    pub(crate) measure: Measure,
    pub(crate) revision: &'static str,
    pub(crate) has_session: bool,
    pub(crate) credential: Credential,
    pub(crate) in_flight: usize,
    pub(crate) cores: &'static str,
    pub(crate) is_headline: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    /// Microseconds of the server's user and system time for each job.
    Cpu,
    /// Jobs in a second.
    Rate,
    /// Milliseconds from the start of the process to its first reply.
    StartUp,
    /// Microseconds that a job takes, less what it takes with no gateway between.
    AddedLatency,
    /// Milliseconds that a job takes.
    Time,
    /// The server's peak resident memory, in MiB.
    Memory,
}

pub(crate) enum Credential {
    None,
    /// The key that the upstream wants.
    Key,
    /// The JWTs of this many users.
    Tokens(usize),
}

impl Workload {
    pub(crate) fn new(name: impl Into<String>, job: Job, servers: &[impl AsRef<str>]) -> Self {
        Self {
            name: name.into(),
            job,
            servers: servers.iter().map(|line| line.as_ref().into()).collect(),
            reference: None,
            measure: Measure::Cpu,
            revision: STATELESS,
            has_session: false,
            credential: Credential::None,
            in_flight: CONNECTIONS,
            cores: FIRST_CORE,
            is_headline: false,
        }
    }

    pub(crate) fn beside(self, name: &'static str, line: &'static str) -> Self {
        Self { reference: Some((name, line)), ..self }
    }

    pub(crate) fn rate(self) -> Self {
        Self { measure: Measure::Rate, ..self }
    }

    pub(crate) fn start_up(self) -> Self {
        Self { measure: Measure::StartUp, in_flight: 1, ..self }
    }

    pub(crate) fn added_latency(self) -> Self {
        Self { measure: Measure::AddedLatency, in_flight: 1, ..self }
    }

    pub(crate) fn time(self) -> Self {
        Self { measure: Measure::Time, in_flight: 1, ..self }
    }

    pub(crate) fn memory(self) -> Self {
        Self { measure: Measure::Memory, ..self }
    }

    pub(crate) fn revision(self, revision: &'static str) -> Self {
        Self { revision, ..self }
    }

    pub(crate) fn in_session(self) -> Self {
        Self { has_session: true, revision: OLDER, ..self }
    }

    pub(crate) fn credential(self, credential: Credential) -> Self {
        Self { credential, ..self }
    }

    pub(crate) fn in_flight(self, in_flight: usize) -> Self {
        Self { in_flight, ..self }
    }

    pub(crate) fn on_both_cores(self) -> Self {
        Self { cores: BOTH_CORES, ..self }
    }

    pub(crate) fn headline(self) -> Self {
        Self { is_headline: true, ..self }
    }

    /// Every command line, with the reference last.
    pub(crate) fn lines(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(String::as_str).chain(self.reference.map(|(_, line)| line))
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.servers[0].ends_with("stdio")
    }

    pub(crate) fn needs_redis(&self) -> bool {
        self.servers[0].contains("REDIS")
    }
}
